# The library in front of every check. labs/README.md lists what it offers.
#
# A check passes by reaching its end, says "not yet" with `fail`, and is "could not check" if it
# stops in any other way. Names that start with an underscore are private.

set -Eeuo pipefail
shopt -s inherit_errexit extglob
# Without TLS between tofu and its providers, a call takes half as long on a slow machine.
export LC_ALL=C TF_DISABLE_PLUGIN_TLS=1
export -n LABYARD_VERDICT
: "${LABYARD_TIME_SCALE:=1}"

_work=$(mktemp -d "${TMPDIR:-/tmp}/XXX")
_lock=/tmp/labyard-check.lock
_undo=()
_job=''
_original=''

# ---- Verdicts

# fail EXPECTED FOUND: ends the check as "not yet", also from a subshell or a pipeline.
fail() {
  if [[ ! -e $_work/broken && ! -e $LABYARD_VERDICT/found ]]; then
    _printable "$1" >"$LABYARD_VERDICT/expected"
    _printable "${2:-nothing}" >"$LABYARD_VERDICT/found"
  fi
  _stop 2
}

# broken REASON: ends the check as "could not check". It is for faults that are not the learner's.
broken() {
  [[ -s $LABYARD_VERDICT/found ]] || echo "$*" >>"$_work/broken"
  _stop 1
}

# uninterrupted COMMAND...: runs COMMAND to its end even if the check is killed meanwhile. It sees
# the check's functions and variables, and waits for any other such command.
uninterrupted() {
  local script variables
  script=$(mktemp "$_work/XXX")
  mapfile -t variables < <(compgen -v -X '@(BASH*|EUID|PPID|UID|SHELLOPTS|FUNCNAME|GROUPS|_)')
  { declare -p "${variables[@]}" && declare -f && echo "${*@Q}"; } >"$script"
  # The agent ends a check's session and whatever has LABYARD_VERDICT in its environment.
  setsid -w flock -o "$_lock" bash -c 'eval "$(cat)"' <"$script" &>"$script.log" &
  wait $! || { cat "$script.log" >&2 && return 1; }
}

# settle: waits for whatever an earlier, killed check is still doing uninterrupted.
settle() { flock "$_lock" true; }

# on_exit COMMAND...: runs COMMAND, uninterrupted, however the check ends. The latest runs first.
on_exit() { _undo=("${*@Q}" "${_undo[@]}"); }

# Without this, `misspelt ... || fail` would blame the learner.
command_not_found_handle() { broken "$1: command not found"; }

_stop() {
  ((BASHPID == $$)) || kill -USR1 $$
  exit "$1"
}

_printable() {
  jq -Rjs 'rtrimstr("\n")
    | explode | map(if (. < 32 and . != 10) or (. >= 127 and . < 160) then 65533 else . end) | implode
    | if length > 900 then .[:900] + " ..." else . end' <<<"${1:0:4000}" || broken 'jq does not work'
}

_undo_all() {
  local command status=0
  for command in "${_undo[@]}"; do eval "$command" || status=1; done
  return "$status"
}

_finish() {
  local status=$?
  trap '' TERM INT HUP USR1 PIPE
  trap - ERR
  set +e
  _end_job
  _swap_back
  if ((${#_undo[@]})); then
    uninterrupted _undo_all || echo 'the check could not clean up' >>"$_work/broken"
  fi
  if [[ -e $_work/broken ]]; then
    cat "$_work/broken" >&2
    status=1
  elif [[ -s $LABYARD_VERDICT/found ]]; then
    status=2
  elif ((status != 0)); then
    status=1
  fi
  exit "$status"
}

trap _finish EXIT
trap 'exit 1' USR1
trap 'echo "the check was interrupted" >>"$_work/broken"; exit 1' TERM INT HUP
trap '((BASHPID != $$)) || echo "the check stopped at: $BASH_COMMAND" >&2' ERR

# ---- Text and JSON

# tidy: copies stdin without colour, CR, a BOM, blank lines or needless spaces and tabs.
tidy() {
  sed -E '1s/^\xef\xbb\xbf//; s/\x1b(\[[0-9;]*[mK]|\(B)|\r//g; s/\x00/\x01/g
    s/[ \t]+/ /g; s/^ //; s/ $//; /^$/d' || broken 'sed does not work'
}

# sorted LINE...: prints the lines tidied and in order, for comparing where order is free.
sorted() { printf '%s\n' "$@" | tidy | sort || broken 'sort does not work'; }

# has_line TEXT LINE: whether LINE is a whole line of TEXT.
has_line() { [[ $'\n'$1$'\n' == *$'\n'"$2"$'\n'* ]]; }

# need_file FILE: fails unless FILE is a regular file.
need_file() {
  [[ -e $1 ]] || fail "the file $1" 'no such file'
  [[ -f $1 ]] || fail "the file $1" 'something by that name that is not a regular file'
}

# text_of FILE: prints FILE tidied, or fails if it is missing or huge.
text_of() {
  need_file "$1"
  (($(stat -Lc %s "$1") <= _most_bytes)) || fail "a short text in $1" 'more than 1 MiB'
  tidy <"$1"
}

# expect_lines WHAT EXPECTED FOUND: fails unless both texts have the same lines, in any order.
expect_lines() {
  local expected found
  expected=$(sorted "$2")
  found=$(sorted "$3")
  [[ $found == "$expected" ]] || fail "$1:$(_listed "$expected")" "$found"
}

# expect_file FILE LINE...: fails unless FILE has just these lines, in any order.
expect_file() {
  local found
  found=$(text_of "$1")
  expect_lines "$1 to hold just" "$(sorted "${@:2}")" "${found:-an empty file}"
}

_listed() { if [[ $1 == *$'\n'* ]]; then echo $'\n'"$1"; else echo " ${1:-nothing}"; fi; }

# is_json TEXT: whether TEXT is exactly one JSON value. Ask before you `query` a learner's text.
is_json() {
  jq -es 'length == 1' <<<"$1" &>/dev/null && return
  [[ $(jq -n 1) == 1 ]] || broken 'jq does not work'
  return 1
}

# query JSON FILTER [JQ OPTION...]: prints the filter's results, raw and compact.
query() { jq -rc "${@:3}" "$2" <<<"$1" || broken "jq failed on the filter $2"; }

# holds JSON FILTER [JQ OPTION...]: whether the filter gives true.
holds() { [[ $(query "$@") == true ]]; }

# unseen: prints a word that no answer can have built in.
unseen() {
  local letters=bcdfghjkmnpqrstvwxz word=''
  while ((${#word} < 6)); do word+=${letters:RANDOM%${#letters}:1}; done
  echo "$word"
}

# ---- Running the learner's work

_most_bytes=$((1024 * 1024))
_most_processes=400

# scratch: prints the path of a new, empty directory that goes away with the check.
scratch() { mktemp -d "$_work/XXX" || broken 'no room for a temporary directory'; }

# use_copy DIR: copies DIR to $COPY. From then on `run` starts in DIR but sees the copy there, so
# even absolute paths cannot reach the learner's files. Change $COPY to give unseen input.
use_copy() {
  [[ -d $1 ]] || fail "the directory $1" 'no such directory'
  _original=$1
  COPY=$(scratch)
  cp -a "$1/." "$COPY" || broken "could not copy $1"
  # The execute bit is not graded, and a lock that the learner holds is not held on the copy.
  find "$COPY" -type f \( -name '*.sh' -exec chmod u+x {} + -o -name '.*.lock.info' -delete \)
  _detach_links
}

# A write to the copy must not follow a symbolic link back to the learner's files.
_detach_links() {
  local home link target
  home=$(realpath "$_original")
  while IFS= read -r -d '' link; do
    target=$(realpath -m "$home/$link")
    if [[ $target/ == "$home"/* ]]; then
      ln -sfnr "$COPY${target#"$home"}" "$COPY/$link"
    elif [[ $target == @(/root|/tmp)/* && $home != "$target"/* && -e $target ]]; then
      rm "$COPY/$link"
      cp -a "$target" "$COPY/$link"
    fi
  done < <(find "$COPY" -name .terraform -prune -o -type l -printf '%P\0')
}

# run [-t SECONDS] COMMAND...: runs it with no stdin, and sets STATUS and the tidied OUT and ERR.
# Fails if it hangs (10 seconds by default), floods or keeps forking. No process outlives it.
run() {
  local seconds=10
  if [[ $1 == -t ]]; then seconds=$2 && shift 2; fi
  _run "$seconds" "$@"
  _judge_run "${1##*/}"
}

# run_script [-t SECONDS] SCRIPT ARG...: as `run`, by the script's shebang, or bash if it has none.
run_script() {
  local seconds=10 first='' interpreter=bash option=''
  if [[ $1 == -t ]]; then seconds=$2 && shift 2; fi
  need_file "$1"
  IFS= read -r -n 256 first <"$1" || true
  first=${first#$'\xef\xbb\xbf'}
  if [[ $first == '#!'* ]]; then
    read -r interpreter option <<<"$(tr -d '\r' <<<"${first:2}")"
    type -P "${interpreter:=bash}" >/dev/null ||
      fail "the first line of $1 to name a program that is installed" "$first"
  fi
  _run "$seconds" "$interpreter" ${option:+"$option"} "$@"
  _judge_run "${1##*/}"
  [[ $first != *$'\r' || -z $ERR ]] || ERR+=$'\n'"(${1##*/} has Windows line endings)"
}

# outcome: describes the last run, for the FOUND of a `fail`.
outcome() {
  local output='no output'
  [[ -z $OUT ]] || output="the output:$(_ending "$OUT")"
  echo "exit code $STATUS and $output"
  [[ -z $ERR ]] || echo "on stderr:$(_ending "$ERR")"
}

# Prints the end of a text, from the start of a line if there is one.
_ending() {
  local text=$1
  if ((${#text} > 400)); then
    text=${text: -400}
    text=...$'\n'${text#*$'\n'}
  fi
  _listed "$text"
}

_judge_run() {
  [[ -z $_trouble ]] || fail "$1 to finish by itself, with a modest amount of output" "$_trouble"
  OUT=$(tidy <"$_work/out")
  ERR=$(tidy <"$_work/err")
}

# Leaves raw output in $_work/out and $_work/err, and in _trouble why it stopped the command.
_run() {
  local seconds=$(($1 * LABYARD_TIME_SCALE)) grace=$((10 * LABYARD_TIME_SCALE)) bell bind=''
  local processes=(/proc/[0-9]*)
  local deadline=$((SECONDS + seconds)) crowd=$((${#processes[@]} + _most_processes))
  [[ -v _trouble ]] || _prepare_runs
  _trouble=''
  if ((${#_isolate[@]})); then bind=${COPY:-}; elif [[ -n $_original ]]; then _swap_in; fi

  rm -f "$_work"/{status,ended,out,err}
  exec {bell}<>"$_work/bell"
  # `timeout` makes the process group, and ends it should this shell be killed.
  timeout -s KILL $((seconds + 10 * LABYARD_TIME_SCALE)) "${_isolate[@]}" \
    bash -c "$(declare -f _supervise)"'; _supervise "$@"' check \
    "$_work" $((_most_bytes + 1)) "$bind" "${_original:-$PWD}" "${@:2}" \
    </dev/null &>"$_work/log" {bell}>&- &
  _job=$!
  disown
  until [[ -e $_work/ended || -n $_trouble ]]; do
    # In a subshell, since a trap that runs inside `read -t` is cut short when the time is up.
    (read -r -t 0.1 -u "$bell") || true
    processes=(/proc/[0-9]*)
    if ((${#processes[@]} > crowd)); then
      _trouble="it was stopped after starting more than $_most_processes processes"
    elif [[ -s $_work/status ]]; then
      # A child in the background, such as tee, gets a moment to write the last of the output.
      ((--grace > 0)) || break
    elif ((SECONDS > deadline)); then
      _trouble="it was still running after $seconds seconds"
    elif ! kill -0 "$_job" 2>/dev/null && [[ ! -s $_work/status ]]; then
      broken "could not run $2: $(<"$_work/log")"
    fi
  done
  _end_job
  exec {bell}>&-
  _swap_back
  [[ -z $(find "$_work/out" "$_work/err" -size +"$_most_bytes"c) ]] ||
    _trouble='it was stopped after printing more than 1 MiB'
  [[ -n $_trouble ]] || STATUS=$(<"$_work/status")
}

# Runs in a new shell, inside the namespaces. Records the exit code, then the end of the output.
_supervise() {
  local work=$1 limit=$2 copy=$3 directory=$4
  [[ -z $copy ]] || mount -n --bind "$copy" "$directory" || exit
  cd "$directory" || exit
  {
    {
      trap : TERM
      exec 4>&2 2>/dev/null # Keeps this shell's own "Killed" out of the command's stderr.
      (
        unset LC_ALL
        export TMPDIR=$work/t
        ulimit -c 0 -f $((256 * 1024))
        { echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null
        exec "${@:5}" 2>&4 3>&- 4>&-
      )
      echo $? >"$work/status"
    } 2>&1 >&3 | (trap '' TERM && exec stdbuf -o0 head -c "$limit" >"$work/err" 3>&-)
  } 3>&1 | (trap '' TERM && exec stdbuf -o0 head -c "$limit" >"$work/out")
  : >"$work/ended"
  echo 1<>"$work/bell"
}

_prepare_runs() {
  local flags
  env stdbuf -o0 head -c 0 /dev/null || broken 'stdbuf and head, from coreutils, do not work'
  mkdir "$_work/t"
  mkfifo "$_work/bell"
  for flags in '--mount-proc' '--map-root-user --mount-proc' '--map-root-user'; do
    read -ra _isolate <<<"unshare --mount --pid --kill-child $flags"
    env "${_isolate[@]}" mount -n --bind "$_work/t" "$_work/t" 2>/dev/null && return
  done
  _isolate=()
}

_end_job() {
  [[ -n $_job ]] || return 0
  kill -KILL -- "-$_job" "$_job" 2>/dev/null || true
  _job=''
}

# Where namespaces are not allowed, the copy takes the directory's place for the length of a run.
_swap_in() {
  [[ ! -e $_original.labyard-original ]] || broken "a killed check left the real $_original as $_original.labyard-original"
  touch -r "$_original/.." "$_work/parent"
  mv -T "$_original" "$_original.labyard-original"
  mv -T "$COPY" "$_original"
}

_swap_back() {
  [[ -e $_work/parent ]] || return 0
  if [[ -e $_original.labyard-original ]]; then
    mv -T "$_original" "$COPY" 2>/dev/null || rm -rf "$_original"
    mv -T "$_original.labyard-original" "$_original"
  fi
  touch -r "$_work/parent" "$_original/.."
  rm "$_work/parent"
}

# ---- OpenTofu. DIR is the real path; call use_copy first, on DIR or on a directory above it.

# tofu_in DIR COMMAND ARG...: runs tofu and sets STATUS. An error in the learner's code fails.
tofu_in() {
  [[ -n $_original ]] || broken 'tofu_in needs use_copy first'
  [[ -d $1 ]] || fail "the directory $1" 'no such directory'
  _tofu "$@"
  ((STATUS == 1)) || return 0
  local error probe='resource "terraform_data" "probe" {}'
  error=$(tidy <"$_work/err")
  # Only a tofu that works elsewhere can speak against the learner.
  if [[ $error == *hashicorp/local* ]] || compgen -G "$1/.terraform/providers/*/hashicorp/local" >/dev/null; then
    probe='data "local_file" "probe" { filename = "main.tf" }'
  fi
  tofu_fixture "$(scratch)" plan <<<"$probe"
  fail "\`tofu $2\` to work in $1" "$error"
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
  [[ $magic == PK ]] || fail "$2 to be a plan saved with \`tofu plan -out\`" 'a file that is not a saved plan'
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
  fail "a clean plan in $1" "changes that are not applied:$(_listed "${changes:-moves or outputs}")"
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
  local file text absolute
  file=$(state_file "$1")
  [[ -f $file && -s $file ]] || fail "a state in $1, from \`tofu init\` and \`tofu apply\`" 'nothing has been applied there'
  text=$(<"$file")
  if ! is_json "$text" || ! holds "$text" 'type == "object"'; then
    fail "$file as tofu wrote it" 'a file that is not a state'
  fi
  STATE=$(query "$text" '[.resources[]? | select(.mode == "managed")
    | ([.module // empty, .type, .name] | join(".")) as $name | .instances[]
    | {($name + if has("index_key") then "[\(.index_key | tojson)]" else "" end): .attributes}] | add // {}')
  absolute=$(query "$STATE" 'to_entries[] | select((.key | test("(^|\\.)local_"))
    and (.value.filename | startswith("/"))) | "\(.key) has the absolute filename \(.value.filename)"')
  [[ -z $absolute ]] || fail 'relative filenames, such as "${path.module}/out/x"' "$absolute"
}

# expect_instances RESOURCE ADDRESS...: fails unless these are all that STATE has of RESOURCE.
expect_instances() {
  local found
  found=$(query "$STATE" 'keys | (map(select(split("[")[0] == $name)) | select(length > 0)) // . | .[]' --arg name "$1")
  expect_lines "the state to have $1 as" "$(sorted "${@:2}")" "$found"
}

# expect_managed DIR ADDRESS PATH LINE...: fails unless ADDRESS in STATE is a local_file that
# writes DIR/PATH, and that file has just these lines.
expect_managed() {
  local filename
  filename=$(query "$STATE" '.[$address].filename // empty' --arg address "$2")
  [[ -n $filename ]] || fail "$2 in the state" "$(query "$STATE" 'keys[]')"
  [[ $(realpath -m "$1/$filename") == "$(realpath -m "$1/$3")" ]] || fail "$2 to write $3" "it writes $filename"
  expect_file "$1/$3" "${@:4}"
}
