# expect: a plan that writes nothing
echo 'allow 8443' >lost.txt
tofu plan -refresh-only -out=monday.tfplan
