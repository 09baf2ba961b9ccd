# expect: found: a plan with no changes
count_demo
tofu plan -out=shift.tfplan
