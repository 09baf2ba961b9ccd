# expect: imp/alice.txt to hold just: user alice
write_imperative
edit imperative.sh 's/name" >"/name" >>"/'
run_imperative
run_imperative
