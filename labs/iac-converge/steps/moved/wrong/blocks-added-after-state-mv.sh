# expect: changed with `tofu state`
key_by_name
tofu state mv 'local_file.n[0]' 'local_file.n["a"]'
tofu state mv 'local_file.n[1]' 'local_file.n["b"]'
tofu state mv 'local_file.n[2]' 'local_file.n["c"]'
write_moves 0 a 1 b 2 c
