# expect: do not belong: allow 443
tofu plan -out=monday.tfplan
cp out/firewall.rules lost.txt
