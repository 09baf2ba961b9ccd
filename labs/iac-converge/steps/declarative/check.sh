roster=$(text_of "$lab/users.txt")
[[ -n $roster ]] || fail "$(say 'names in users.txt')" "$(say 'an empty file')"
mapfile -t names < <(sort -u <<<"$roster")
addresses=()
for name in "${names[@]}"; do addresses+=("local_file.user[\"$name\"]"); done

tofu_state "$lab"
expect_instances local_file.user "${addresses[@]}"
for name in "${names[@]}"; do
  expect_managed "$lab" "local_file.user[\"$name\"]" "decl/$name.txt" "user $name"
done

use_copy "$lab"
expect_clean "$lab"

name=$(unseen)
newline=$'\n'
if grep -q $'\r$' "$lab/users.txt"; then newline=$'\r\n'; fi
printf '%s' "$newline$newline$name$newline$newline" >>"$COPY/users.txt"
tofu_plan "$lab"
# Other resources may rightly follow the roster too.
changes=$(plan_changes | sed -n '/^local_file\.user\[/p')
when=$(say 'with blank lines and {1} added to users.txt' "$name")
expect_lines "$(say '{1}, the changes to local_file.user to be just' "$when")" \
  "local_file.user[\"$name\"] create" "${changes:-$(say 'a plan with no changes')}"
expect_planned "$when" "$lab" "local_file.user[\"$name\"]" "decl/$name.txt" "user $name"
