# expect: does not end with just the names b and c
foreach_demo
tofu plan -destroy -target 'local_file.n["a"]' -out=drop.tfplan
