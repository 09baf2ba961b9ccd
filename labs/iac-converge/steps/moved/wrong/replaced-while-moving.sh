# expect: the apply replaced a file
key_by_name
edit main.tf '/content/s/\\n/ \\n/'
write_moves 0 a 1 b 2 c
apply
