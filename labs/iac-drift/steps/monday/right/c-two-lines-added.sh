echo 'allow 9090' >>out/firewall.rules
tofu plan -out=monday.tfplan
tail -n +2 out/firewall.rules >lost.txt
