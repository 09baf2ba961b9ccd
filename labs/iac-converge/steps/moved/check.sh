demo=$lab/count-demo
expect_demo "$demo" '"a":0:a' '"b":1:b' '"c":2:c'
use_copy "$lab"

# A rebuild ends with the same state and files as a move, so give the copy its old addresses back
# and see what the code does about them.
expect_clean "$demo"
path=$(state_file "$COPY/count-demo")
[[ $path == "$COPY"/* ]] || path=$COPY${path#"$lab"}
old=$(query "$(<"$path")" '(.resources[] | select(.mode == "managed" and .type == "local_file" and .name == "n")
  | .instances[].index_key) |= {a: 0, b: 1, c: 2}[.]')
rm "$path"
echo "$old" >"$path"

tofu_plan "$demo"
moves=$(query "$PLAN" '.resource_changes[] | select(.type == "local_file" and .name == "n")
  | (if .previous_address then "\(.previous_address) -> " else "" end) + .address
  + (.change.actions | if . == ["no-op"] then "" else " (\(join(", ")))" end)')
expect_lines "$(say 'moved blocks that, on the old state, do just this')" 'local_file.n[0] -> local_file.n["a"]
local_file.n[1] -> local_file.n["b"]
local_file.n[2] -> local_file.n["c"]' "$moves"

# That shows that the code is right now. The state's backup shows what the migration itself did.
expected=$(say 'the moved blocks to do the migration, with no file made anew (the hint says how to start again)')
backup=$(last_backup "$demo")
before='[]'
if [[ -f $backup ]] && is_json "$(<"$backup")"; then
  before=$(query "$(<"$backup")" '[.resources?[]? | select(.type == "local_file" and .name == "n" and .module == null)
    | .instances[] | select(.index_key | type == "number").attributes]')
fi
if [[ $before != '[]' ]]; then
  ! is_from_state_command "$backup" || fail "$expected" "$(say 'the addresses were changed with `tofu state`')"
  changed=$(query "$STATE" '[.["local_file.n[\"" + ("a", "b", "c") + "\"]"]] as $after
    | first(range(3) as $i | ("filename", "content", "file_permission", "directory_permission") as $key
      | select($before[$i][$key] != $after[$i][$key])
      | "\($key): \($before[$i][$key] | tojson) -> \($after[$i][$key] | tojson)")' --argjson before "$before")
  [[ -z $changed ]] || fail "$expected" "$(say 'the apply replaced a file, because of this change: {1}' "$changed")"
fi

# Files from after the previous step are fine if the learner went back to count, and this code then moved them.
is_second_attempt() {
  local code
  [[ $before != '[]' ]] || return 1
  for code in "$demo"/*.tf "$demo"/*.tf.json; do [[ $backup -nt $code ]] || return 1; done
}

for file in "$demo"/out/{0,1,2}.txt; do
  [[ ! $file -nt $lab/foreach-demo/drop.tfplan ]] || is_second_attempt ||
    fail "$expected" "$(say '{1} was written again' "${file#"$lab/"}")"
done
