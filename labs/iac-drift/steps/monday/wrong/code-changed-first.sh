# expect: to come from the unchanged code
echo 'allow 8443' >lost.txt
absorb_port
tofu plan -out=monday.tfplan
