roster=$(text_of "$lab/users.txt")
! has_line "$roster" carol || fail "$(say 'carol to be gone from users.txt')" "$roster"
need_file "$lab/remove.tfplan"

tofu_state "$lab"
expected=$(say 'remove.tfplan to be applied')
! holds "$STATE" 'has("local_file.user[\"carol\"]")' || fail "$expected" "$(say 'local_file.user["carol"] is still in the state')"
backup=$(last_backup "$lab")
if is_from_state_command "$backup" && grep -q '"index_key": *"carol"' "$backup"; then
  fail "$expected" "$(say 'carol was taken out with `tofu state`. Put her back, apply, and start this step again')"
fi
[[ ! -e $lab/decl/carol.txt ]] || fail "$(say 'the apply to delete decl/carol.txt')" "$(say 'it is still there')"

[[ -f $lab/imp/carol.txt ]] ||
  fail "$(say 'imp/carol.txt to remain, since the script never cleans up')" "$(say 'it has been removed')"
expect_file "$lab/imp/carol.txt" 'user carol'
log=$(text_of "$lab/imp/registry.log")
carol=$(times_logged carol "$log")
((carol >= 2)) || fail "$(say 'the earlier lines for carol to remain in imp/registry.log')" \
  "$(say '{1} is logged {2} time(s) in imp/registry.log' carol "$carol")"
for name in alice bob; do
  has_line "$roster" "$name" || fail "$(say '{1} to stay in users.txt' "$name")" "$roster"
  expect_managed "$lab" "local_file.user[\"$name\"]" "decl/$name.txt" "user $name"
  times=$(times_logged "$name" "$log")
  ((times > carol)) || fail "$(say 'imperative.sh to be run again without carol, so that {1} is logged more often' "$name")" \
    "$(say '{1} {2} times and carol {3} times' "$name" "$times" "$carol")"
done

use_copy "$lab"
tofu_saved_plan "$lab" "$lab/remove.tfplan"
changes=$(plan_changes)
saved=$PLAN
removal='local_file.user["carol"] delete'

# The learner's other resources may follow the roster too: they are those that carol's return would change.
if [[ $changes != "$removal" ]] && has_line "$changes" "$removal"; then
  printf '\ncarol\n' >>"$COPY/users.txt"
  tofu_plan "$lab"
  followers=$(plan_changes | sed -E '/^local_file\.user\[/d; s/ [a-z]+$//')
  changes=$(while read -r change; do has_line "$followers" "${change% *}" || echo "$change"; done <<<"$changes")
fi
expect_lines "$(say 'the changes in remove.tfplan to be just')" "$removal" "${changes:-$(say 'a plan with no changes')}"
holds "$saved" 'any(.resource_changes[]; .address == "local_file.user[\"alice\"]")' ||
  fail "$(say 'remove.tfplan to be a plan of the whole project, which follows from users.txt')" "$(say 'a plan made with -target')"
