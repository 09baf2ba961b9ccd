# expect: local_file.fw to write a line for each
write_baseline
edit main.tf 's/join("\\n"/join(" "/'
init_and_apply
