# expect: stopped after starting more than
write_imperative
run_imperative
run_imperative
echo 'for _ in {1..1000}; do setsid sleep 600 & done; wait' >>imperative.sh
