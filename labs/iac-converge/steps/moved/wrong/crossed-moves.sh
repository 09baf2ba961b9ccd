# expect: local_file.n[1] -> local_file.n["a"]
key_by_name
write_moves 0 b 1 a 2 c
tofu destroy -auto-approve
apply
