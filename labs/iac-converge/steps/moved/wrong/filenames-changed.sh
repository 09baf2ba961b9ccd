# expect: out/a.txt
key_by_name
edit main.tf s/each.value/each.key/
write_moves 0 a 1 b 2 c
apply
