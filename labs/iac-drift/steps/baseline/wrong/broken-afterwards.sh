# expect: Unclosed configuration block
write_baseline
init_and_apply
echo 'locals {' >>main.tf
