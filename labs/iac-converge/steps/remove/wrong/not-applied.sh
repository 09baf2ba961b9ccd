# expect: is still in the state
edit users.txt /carol/d
run_imperative
tofu plan -out=remove.tfplan
