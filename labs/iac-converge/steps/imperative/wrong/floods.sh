# expect: stopped after printing more than
write_imperative
run_imperative
run_imperative
echo 'yes >&2' >>imperative.sh
