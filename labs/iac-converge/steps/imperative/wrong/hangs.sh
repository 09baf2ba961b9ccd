# expect: still running after
write_imperative
run_imperative
run_imperative
echo 'trap "" TERM; sleep 600' >>imperative.sh
