# expect: taken out with `tofu state`
edit users.txt /carol/d
run_imperative
tofu plan -out=remove.tfplan
tofu state rm 'local_file.user["carol"]'
rm decl/carol.txt
