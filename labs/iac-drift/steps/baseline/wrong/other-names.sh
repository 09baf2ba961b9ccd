# expect: found: local_file.firewall
write_baseline
edit main.tf 's/"fw"/"firewall"/'
init_and_apply
