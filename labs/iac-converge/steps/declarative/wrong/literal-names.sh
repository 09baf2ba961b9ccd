# expect: the changes to local_file.user to be just
write_users_tf
edit main.tf 's/names = .*/names = ["alice", "bob", "carol"]/'
init_and_apply
