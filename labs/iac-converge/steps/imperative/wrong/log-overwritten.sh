# expect: to have each name once for each run
write_imperative
run_imperative
run_imperative
edit imperative.sh '/mkdir/a : >"$2/registry.log"'
