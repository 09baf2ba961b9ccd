# expect: found: ["b","c"]
foreach_demo
set_names '["b", "c"]'
tofu plan -out=drop.tfplan
echo 'names = ["a", "b", "c"]' >terraform.tfvars
