printf '\tallow 8443' >lost.txt
tofu plan -out monday.tfplan
absorb_port
apply
