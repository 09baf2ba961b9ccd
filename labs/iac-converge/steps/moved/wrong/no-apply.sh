# expect: found: local_file.n[0]
key_by_name
write_moves 0 a 1 b 2 c
