report=$(text_of "$lab/ignore.txt")
expected=$(say 'ignore.txt to be the whole output of `tofu plan`, saved after the first apply and the tampering')
[[ $report == *'local_file.cache will be created'* ]] || fail "$expected" "$(gist "$report")"
[[ $(section "$report" 'local_file.cache will be created') == *'+ filename = '*'+ id = (known after apply)'* ]] ||
  fail "$expected" "$(say 'a text without the attributes that a plan lists for local_file.cache')"
# A plan from before the first apply wants to create it too, but has no such resource to refresh.
# A saved plan that is shown has no such lines at all.
[[ $report != *': Refreshing state...'* || $report == *'local_file.cache: Refreshing state...'* ]] ||
  fail "$expected" "$(say 'a plan from a time when local_file.cache was not in the state')"

expect_file "$lab/out/cache.conf" 'cache v1'
tofu_state "$lab"
expect_managed "$lab" local_file.cache out/cache.conf 'cache v1'
expect_repaired_by_apply out/cache.conf

rules=$lab/out/firewall.rules
need_file "$rules"
mode=$(stat -Lc %a "$rules")
[[ $mode == 600 ]] || fail "$(say 'out/firewall.rules to have the mode 600')" "$(say 'the mode {1}' "$mode")"
# chmod sets a file's change time even if the mode stays the same.
if holds "$STATE" '.["local_file.fw"].file_permission // "" | endswith("600")'; then
  [[ $(stat -Lc %z "$rules") != "$(stat -Lc %y "$rules")" ]] ||
    fail "$(say 'the mode to be set with chmod')" "$(say 'it comes from file_permission in the code')"
fi

use_copy "$lab"
expect_clean "$lab"
perm=$(text_of "$lab/perm.txt")
[[ $perm == perm=0 ]] ||
  fail "$(say 'perm.txt to hold just perm=<code>, with the exit code of the plan after the chmod')" "${perm:-$(say 'an empty file')}"

# ignore_changes hides the code's content until something else makes the file anew.
echo 'resource "local_file" "cache" { directory_permission = "0713" }' >"$COPY/$(unseen)_override.tf"
tofu_plan "$lab"
has_line "$(plan_changes)" 'local_file.cache replace' ||
  fail "$(say 'ignore_changes to name just content')" "$(say 'changes to other arguments are ignored too')"
expect_lines "$(say 'the code to give local_file.cache the content')" 'cache v2' "$(plan_content local_file.cache)"

# Every apply writes the state, even one that has nothing to do. The content may come from any file.
path=$(state_file "$lab")
edited=false
while IFS= read -r -d '' file; do [[ $path -nt $file ]] || edited=true; done < <(
  find -H "$lab" \( -name .terraform -o -name out -o -name '*.tfstate*' -o -name ignore.txt -o -name perm.txt \) -prune \
    -o -type f -print0
)
$edited || fail "$(say 'no apply after the change to cache v2')" \
  "$(say 'there has been one. Set the code back to cache v1, and go on from 2')"
