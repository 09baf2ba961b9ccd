# expect: was written again
key_by_name
tofu destroy -auto-approve
apply
write_moves 0 a 1 b 2 c
