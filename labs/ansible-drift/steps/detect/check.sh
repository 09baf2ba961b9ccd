use_copy "$shop"
run_script -t 90 "$shop/drift.sh"
[[ $STATUS == 0 && -z $OUT ]] || fail "$(say 'with no drift, exit code 0 and no output')" "$(outcome)"

server=${servers[RANDOM % 2]}
expect_serving "$server"
probe_edit "$server" "$page"
run_script -t 90 "$shop/drift.sh"
on "$server" grep -qs "${probes[0]}" "$page" || fail "$(say 'drift.sh to leave the drift as it is')" "$(say 'it was repaired')"
[[ $STATUS == 2 && $OUT == "$server" ]] ||
  fail "$(say 'with a file edited on one server, exit code 2 and just the name of that server')" "$(outcome)"
