# expect: 1 line(s) too few
tofu plan -out=monday.tfplan
touch lost.txt
