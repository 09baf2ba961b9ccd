roster=$(text_of "$lab/users.txt")
[[ -n $roster ]] || fail 'names in users.txt' 'an empty file'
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
changes=$(plan_changes)
expect_lines "with blank lines and $name added to users.txt, the plan to be just" \
  "local_file.user[\"$name\"] create" "${changes:-a plan with no changes}"
expect_lines "the content planned for $name to be" "user $name" "$(plan_content "local_file.user[\"$name\"]")"
