# OpenTofu. DIR is the real path; call use_copy first, on DIR or on a directory above it.

# tofu_in DIR COMMAND ARG...: runs tofu and sets STATUS. An error in the learner's code fails.
tofu_in() {
  [[ -n $_original ]] || broken 'tofu_in needs use_copy first'
  [[ -d $1 ]] || fail "$(_say 'the directory {1}' "$1")" "$(_say 'no such directory')"
  _tofu "$@"
  ((STATUS == 1)) || return 0
  local error probe='resource "terraform_data" "probe" {}'
  error=$(tidy <"$_work/err")
  # Only a tofu that works elsewhere can speak against the learner.
  if [[ $error == *hashicorp/local* ]] || compgen -G "$1/.terraform/providers/*/hashicorp/local" >/dev/null; then
    probe='data "local_file" "probe" { filename = "main.tf" }'
  fi
  tofu_fixture "$(scratch)" plan <<<"$probe"
  fail "$(_say '`tofu {1}` to work in {2}' "$2" "$1")" "$error"
}

_tofu() {
  _run 60 env TF_INPUT=0 tofu "-chdir=$1" "$2" -no-color "${@:3}"
  [[ -z $_trouble ]] || broken "tofu $2: $_trouble"
  case $2:$STATUS in
    *:0 | plan:2) [[ -s $_work/out ]] ;;
    *:1) [[ -s $_work/err ]] ;;
    *) false ;;
  esac || broken "tofu $2 gave no answer (exit code $STATUS): $(<"$_work/err")"
}

# tofu_fixture DIR [plan|apply]: makes DIR, a scratch directory, an initialised work directory
# with stdin as its main.tf.
tofu_fixture() {
  cat >"$1/main.tf"
  _tofu "$1" init
  if ((STATUS == 0 && $# > 1)); then
    if [[ $2 == apply ]]; then _tofu "$1" apply -auto-approve; else _tofu "$1" "$2"; fi
  fi
  ((STATUS == 0)) || broken "tofu does not work: $(<"$_work/err")"
}

# tofu_plan DIR [ARG...]: plans and sets PLAN to the plan's JSON.
tofu_plan() {
  _tofu_plan "$@"
  _tofu_show "$1" "$_work/plan"
}

_tofu_plan() {
  tofu_in "$1" plan -detailed-exitcode "-out=$_work/plan" "${@:2}"
  _plan_status=$STATUS
}

# tofu_saved_plan DIR FILE: sets PLAN to the JSON of a plan that the learner saved.
tofu_saved_plan() {
  local magic=''
  need_file "$2"
  read -r -n 2 magic <"$2" || true
  [[ $magic == PK ]] ||
    fail "$(_say '{1} to be a plan saved with `tofu plan -out`' "$2")" "$(_say 'a file that is not a saved plan')"
  _tofu_show "$1" "$2"
}

_tofu_show() {
  tofu_in "$1" show -json "$2"
  PLAN=$(<"$_work/out")
  [[ $PLAN == '{'* ]] || broken 'tofu show printed no JSON'
}

# plan_changes: prints `ADDRESS create|update|replace|delete` for each change in PLAN.
plan_changes() {
  query "$PLAN" '.resource_changes[]? | select(.mode == "managed" and .change.actions != ["no-op"])
    | "\(.address) \(.change.actions | if length > 1 then "replace" else .[0] end)"'
}

# plan_content ADDRESS: prints what that local_file would hold once PLAN is applied.
plan_content() {
  query "$PLAN" '.resource_changes[]? | select(.address == $address) | .change.after
    | .content // .sensitive_content // (.content_base64 // empty | @base64d)' --arg address "$1"
}

# plan_default VARIABLE: prints the default that the code gives it, whatever overrides that.
plan_default() {
  query "$PLAN" '.configuration.root_module.variables[$name].default | tojson' --arg name "$1"
}

# expect_no_changes DIR: fails unless the last tofu_plan was clean.
expect_no_changes() {
  local changes
  ((_plan_status == 2)) || return 0
  changes=$(plan_changes)
  fail "$(_say 'a clean plan in {1}' "$1")" \
    "$(_say 'changes that are not applied: {1}' "${changes:-$(_say 'moves or outputs')}")"
}

# expect_clean DIR: the same for a new plan. It saves a call to tofu when you have no use for PLAN.
expect_clean() {
  _tofu_plan "$1"
  ((_plan_status == 0)) || _tofu_show "$1" "$_work/plan"
  expect_no_changes "$1"
}

# state_file DIR: prints the path of the local state, in whichever workspace is selected.
state_file() {
  local path=terraform.tfstate workspace=default settings=$1/.terraform/terraform.tfstate
  [[ ! -f $1/.terraform/environment ]] || workspace=$(<"$1/.terraform/environment")
  if [[ $workspace != default ]]; then
    path=terraform.tfstate.d/$workspace/$path
  elif [[ -f $settings ]]; then
    path=$(query "$(<"$settings")" '.backend.config.path // "terraform.tfstate"')
  fi
  if [[ $path == /* ]]; then echo "$path"; else echo "$1/$path"; fi
}

# tofu_state DIR: sets STATE to a JSON object from each managed address to its attributes.
# Fails on an absolute local_file name, with which an apply on a copy would delete the original.
tofu_state() {
  local file text absolute address filename
  file=$(state_file "$1")
  [[ -f $file && -s $file ]] ||
    fail "$(_say 'a state in {1}, from `tofu init` and `tofu apply`' "$1")" "$(_say 'nothing has been applied there')"
  _newer_code=$(find -H "$1" -maxdepth 1 \( -name '*.tf' -o -name '*.tf.json' -o -name '*.tofu' \) -newer "$file" \
    -printf '%f' -quit)
  text=$(<"$file")
  if ! is_json "$text" || ! holds "$text" 'type == "object"'; then
    fail "$(_say '{1} as tofu wrote it' "$file")" "$(_say 'a file that is not a state')"
  fi
  STATE=$(query "$text" '[.resources[]? | select(.mode == "managed")
    | ([.module // empty, .type, .name] | join(".")) as $name | .instances[]
    | {($name + if has("index_key") then "[\(.index_key | tojson)]" else "" end): .attributes}] | add // {}')
  absolute=$(query "$STATE" 'to_entries[] | select((.key | test("(^|\\.)local_"))
    and (.value.filename | startswith("/"))) | .key, .value.filename')
  [[ -n $absolute ]] || return 0
  absolute=$(while read -r address && read -r filename; do
    _say '{1} has the absolute filename {2}' "$address" "$filename"
  done <<<"$absolute")
  _fail_on_state "$(_say 'relative filenames, such as "${path.module}/out/x"')" "$absolute"
}

# A learner who has mended the code but not applied it would otherwise get the same complaint again.
_fail_on_state() {
  local found=${2:-$(_say 'nothing')}
  [[ -z ${_newer_code:-} ]] ||
    found+=$'\n'$(_say '({1} has changed since the last apply. A change counts once you run `tofu apply`.)' "$_newer_code")
  fail "$1" "$found"
}

# expect_instances RESOURCE ADDRESS...: fails unless these are all that STATE has of RESOURCE.
expect_instances() {
  local expected found
  found=$(query "$STATE" 'keys | (map(select(split("[")[0] == $name)) | select(length > 0)) // . | .[]' --arg name "$1")
  expected=$(sorted "${@:2}")
  found=$(sorted "$found")
  [[ $found == "$expected" ]] || _fail_on_state "$(_say 'the state to have {1} as' "$1"):$(_listed "$expected")" "$found"
}

# expect_managed DIR ADDRESS PATH LINE...: fails unless ADDRESS in STATE is a local_file that
# writes DIR/PATH, and that file has just these lines.
expect_managed() {
  local filename expected found
  filename=$(query "$STATE" '.[$address].filename // empty' --arg address "$2")
  [[ -n $filename ]] || _fail_on_state "$(_say '{1} in the state' "$2")" "$(query "$STATE" 'keys[]')"
  [[ $(realpath -m "$1/$filename") == "$(realpath -m "$1/$3")" ]] ||
    _fail_on_state "$(_say '{1} to write {2}' "$2" "$3")" "$(_say 'it writes {1}' "$filename")"
  expected=$(sorted "${@:4}")
  found=$(text_of "$1/$3")
  found=$(sorted "${found:-$(_say 'an empty file')}")
  [[ $found == "$expected" ]] || _fail_on_state "$(_say '{1} to hold just' "$1/$3"):$(_listed "$expected")" "$found"
}
