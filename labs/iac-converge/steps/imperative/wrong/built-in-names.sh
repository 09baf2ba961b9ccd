# expect: in the given directory
write_imperative
edit imperative.sh 's/while read -r name/for name in alice bob carol/'
run_imperative
run_imperative
