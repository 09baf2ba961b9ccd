# expect: imp/carol.txt to remain
remove_carol
run_imperative
rm imp/carol.txt
