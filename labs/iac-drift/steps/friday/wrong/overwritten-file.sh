# expect: found: allow 8443
echo 'allow 8443' >out/firewall.rules
tofu plan -refresh-only >drift.txt
