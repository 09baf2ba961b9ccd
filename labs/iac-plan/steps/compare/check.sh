need_file "$lab/plan.sh"
use_copy "$lab"
inputs=$(scratch)
desired=$inputs/first.json
actual=$inputs/second.json

# Prints the JSON for a list of NAME=IMAGE.
containers() {
  local entry list=''
  for entry in $1; do list+="${list:+,}{\"name\":\"${entry%=*}\",\"image\":\"${entry#*=}\"}"; done
  echo "{\"containers\":[$list]}"
}

plans() { [[ $STATUS == "$1" && $(sorted "$OUT") == "$2" ]]; }

# expect_plan DESIRED ACTUAL EXIT-CODE LINE...
expect_plan() {
  local lines found
  lines=$(sorted "${@:4}")
  containers "$1" >"$desired"
  containers "$2" >"$actual"
  run_script "$lab/plan.sh" "$desired" "$actual"
  if plans "$3" "$lines"; then return; fi
  found=$(outcome)

  # A script that reads JSON line by line may rely on the layout that its author's jq prints.
  jq . <<<"$(containers "$1")" >"$desired"
  jq . <<<"$(containers "$2")" >"$actual"
  run_script "$lab/plan.sh" "$desired" "$actual"
  plans "$3" "$lines" ||
    fail "$(say 'for desired [{1}] and actual [{2}], exit code {3} and just: {4}' "$1" "$2" "$3" "$lines")" "$found"
}

a=iac-$(unseen) b=iac-$(unseen) c=iac-$(unseen) d=iac-$(unseen)

expect_plan "$a=alpine:3.20 $b=nginx:1.27-alpine $c=busybox:1.36" \
  "$d=alpine:3.20 $c=busybox:1.36 $b=python:3.12-alpine" \
  2 "+ create $a" "- destroy $d" "~ update $b"
expect_plan "$a=alpine:3.20 $a-2=busybox:1.36" "$a-2=busybox:1.36 $a=alpine:3.20" 0 'no changes'
expect_plan "$a=alpine:3.20 $b-2=alpine:3.20" "$a-2=alpine:3.20 $b=alpine:3.20" \
  2 "+ create $a" "+ create $b-2" "- destroy $a-2" "- destroy $b"
expect_plan "$a=alpine:3.2 $b=alpine:3.20 $c=alpine:1.36" "$a=alpine:3.20 $b=alpine:3.2 $c=busybox:1.36" \
  2 "~ update $a" "~ update $b" "~ update $c"
expect_plan "$a=alpine:3.20 $b=busybox:1.36" '' 2 "+ create $a" "+ create $b"
expect_plan '' "$c=alpine:3.20" 2 "- destroy $c"
expect_plan '' '' 0 'no changes'

containers "$a=alpine:3.20" >"$desired"
run_script "$lab/plan.sh" "$desired" "$inputs/missing.json"
((STATUS == 1)) || fail "$(say 'exit code 1 when the second file is missing')" "$(outcome)"
run_script "$lab/plan.sh" "$inputs/absent.json" "$desired"
((STATUS == 1)) || fail "$(say 'exit code 1 when the first file is missing')" "$(outcome)"
