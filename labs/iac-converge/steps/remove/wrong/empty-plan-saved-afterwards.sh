# expect: found: a plan with no changes
edit users.txt /carol/d
run_imperative
apply
tofu plan -out=remove.tfplan
