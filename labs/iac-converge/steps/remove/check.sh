roster=$(text_of "$lab/users.txt")
! has_line "$roster" carol || fail 'carol to be gone from users.txt' "$roster"
need_file "$lab/remove.tfplan"

tofu_state "$lab"
! holds "$STATE" 'has("local_file.user[\"carol\"]")' ||
  fail 'remove.tfplan to be applied' 'local_file.user["carol"] is still in the state'
[[ ! -e $lab/decl/carol.txt ]] || fail 'the apply to delete decl/carol.txt' 'it is still there'

[[ -f $lab/imp/carol.txt ]] || fail 'imp/carol.txt to remain, since the script never cleans up' 'it has been removed'
log=$(text_of "$lab/imp/registry.log")
alice=$(times_logged alice "$log")
carol=$(times_logged carol "$log")
((carol > 0)) || fail "carol's earlier lines to remain in imp/registry.log" 'they have been removed'
((alice > carol)) || fail 'imperative.sh to be run again without carol, so that alice is logged more often' \
  "alice $alice times and carol $carol times"

use_copy "$lab"
expect_saved_changes "$lab" remove.tfplan 'local_file.user["carol"] delete'
for name in alice bob; do
  has_line "$roster" "$name" || fail "$name to stay in users.txt" "$roster"
  expect_managed "$lab" "local_file.user[\"$name\"]" "decl/$name.txt" "user $name"
done
