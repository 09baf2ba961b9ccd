# expect: 1 line(s) too few
echo 'allow 9090' >>out/firewall.rules
tofu plan -out=monday.tfplan
echo 'allow 8443' >lost.txt
