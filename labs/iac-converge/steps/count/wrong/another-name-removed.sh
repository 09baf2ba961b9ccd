# expect: found: local_file.n[1] replace
count_demo
tofu plan -out=shift.tfplan -var 'names=["a", "c"]'
