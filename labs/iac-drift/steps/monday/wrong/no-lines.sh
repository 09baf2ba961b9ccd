# expect: found: nothing
tofu plan -out=monday.tfplan
touch lost.txt
