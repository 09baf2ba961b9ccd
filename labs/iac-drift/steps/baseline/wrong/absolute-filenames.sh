# expect: has the absolute filename /root/iac-drift/out/firewall.rules
write_baseline
edit main.tf 's#${path.module}#/root/iac-drift#'
init_and_apply
