if ! on web1 sh -c '[ "$(stat -c %a "$1")" = 666 ]' mode "$page" ||
  ! on web2 grep -qs 'client_max_body_size 20m;' "$sites/shop.conf"; then
  fail "$(say 'the servers to be still as the night shift left them')" \
    "$(say 'some of the drift is gone. `night-shift` brings it back')"
fi
listed=$(text_of "$shop/drift.txt")
expect_answer "$(say 'drift.txt to have a line for each file that has drifted, and no other')" \
  "$(sorted "web1 $page" "web2 $sites/shop.conf")" "$listed"
