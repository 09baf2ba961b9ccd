# expect: has the absolute filename /root/iac-conv/decl/alice.txt
write_users_tf
edit main.tf '/filename/s/path.module/abspath(path.module)/'
init_and_apply
