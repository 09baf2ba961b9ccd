demo=$lab/count-demo
expect_demo "$demo" '"a":0:a' '"b":1:b' '"c":2:c'
use_copy "$lab"

# A rebuild ends with the same state and files as a move, so give the copy its old addresses back
# and see what the code does about them.
expect_clean "$demo"
state=$(state_file "$COPY/count-demo")
[[ $state == "$COPY"/* ]] || state=$COPY${state#"$lab"}
old=$(query "$(<"$state")" '(.resources[] | select(.mode == "managed" and .type == "local_file" and .name == "n")
  | .instances[].index_key) |= {a: 0, b: 1, c: 2}[.]')
rm "$state"
echo "$old" >"$state"

tofu_plan "$demo"
moves=$(query "$PLAN" '.resource_changes[] | select(.type == "local_file" and .name == "n")
  | (if .previous_address then "\(.previous_address) moves to " else "" end) + .address
  + (.change.actions | if . == ["no-op"] then "" else " (\(join(", ")))" end)')
expect_lines 'moved blocks that, on the old state, do just this' 'local_file.n[0] moves to local_file.n["a"]
local_file.n[1] moves to local_file.n["b"]
local_file.n[2] moves to local_file.n["c"]' "$moves"
