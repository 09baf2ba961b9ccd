# expect: local_file.user["dave"] create
echo dave >>users.txt
remove_carol
run_imperative
