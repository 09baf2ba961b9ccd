# expect: registry.log to have each name twice
write_imperative
run_imperative
run_imperative
edit imperative.sh '/mkdir/a : >"$2/registry.log"'
