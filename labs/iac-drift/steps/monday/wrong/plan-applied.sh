# expect: the hand-added line "allow 8443"
echo 'allow 8443' >lost.txt
tofu plan -out=monday.tfplan
tofu apply monday.tfplan
