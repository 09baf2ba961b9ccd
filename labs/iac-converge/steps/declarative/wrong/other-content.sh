# expect: found: hello alice
write_users_tf
edit main.tf 's/"user \$/"hello $/'
init_and_apply
