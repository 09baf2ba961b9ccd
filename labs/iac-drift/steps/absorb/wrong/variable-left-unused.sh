# expect: local_file.fw to write a line for each
absorb_port
edit main.tf 's/var.rules/["allow 443", "allow 8443"]/'
apply
