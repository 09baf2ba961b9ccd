# expect: found: allow 443
write_baseline
edit main.tf 's/var.rules/["allow 443"]/'
init_and_apply
