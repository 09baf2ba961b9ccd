# expect: found: local_file.user[""]
write_users_tf
edit main.tf 's/compact//'
init_and_apply
