# expect: after 2 run(s)
write_imperative
edit imperative.sh 's/name" >"/name" >>"/'
run_imperative
run_imperative
