for server in "${servers[@]}"; do
  expect_serving "$server"
  strays=$(on "$server" find "$sites" -maxdepth 1 -type f ! -name shop.conf ! -name '.*' -printf '%f\n')
  [[ -z $strays ]] || fail "$(say '{1} on {2} to hold nothing but shop.conf' "$sites" "$server")" "$strays"
done
[[ $(status_of web1 8081) == 000 ]] ||
  fail "$(say 'nothing to answer on port 8081 of {1}' web1)" "$(say 'the running nginx still does')"
for server in "${servers[@]}"; do probe_stray "$server"; done
expect_both_files_enforced
