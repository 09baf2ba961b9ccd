# expect: alice is logged 1 time
write_imperative
run_imperative
