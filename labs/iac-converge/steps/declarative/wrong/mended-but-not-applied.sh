# expect: main.tf has changed since the last apply
write_users_tf
edit main.tf 's#decl/#users/#'
init_and_apply
sleep 0.1
write_users_tf
