# expect: found: ["b","c"]
count_demo
set_names '["b", "c"]'
tofu plan -out=shift.tfplan
