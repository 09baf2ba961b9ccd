key_by_name
write_moves 0 a 1 b 2 c
apply
