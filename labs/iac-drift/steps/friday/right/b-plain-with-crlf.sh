sed -i '$a allow 8443' out/firewall.rules
tofu plan -no-color -refresh-only 2>&1 | sed 's/$/\r/' | tee drift.txt
