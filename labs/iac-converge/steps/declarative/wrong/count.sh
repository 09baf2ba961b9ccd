# expect: found: local_file.user[0]
write_users_tf
edit main.tf 's/for_each = toset/count = length/; s/each.key/local.names[count.index]/'
init_and_apply
