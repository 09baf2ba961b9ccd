# expect_limit SERVER MEBIBYTES: nginx judges an upload by its header, so none has to be sent.
expect_limit() {
  local expected bytes=$(($2 * 1024 * 1024))
  expected=$(say 'the running nginx on {1} to take uploads of up to {2} MiB, and no larger' "$1" "$2")
  [[ $(status_of "$1" 8000 --header "Content-Length: $bytes") != 413 ]] || fail "$expected" "$(say 'it refuses smaller ones')"
  [[ $(status_of "$1" 8000 --header "Content-Length: $((bytes + 1))") == 413 ]] || fail "$expected" "$(say 'it takes larger ones')"
}

for server in "${servers[@]}"; do
  expect_serving "$server"
  mode=$(on "$server" stat -Lc %a "$page")
  [[ $mode == 644 ]] || fail "$(say 'the front page on {1} to have the mode 644' "$server")" "$(say 'the mode {1}' "$mode")"
done
expect_limit web1 1
expect_limit web2 20
expect_both_files_enforced
