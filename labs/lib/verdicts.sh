# Verdicts and text. With the other files of this folder, this is the library in front of every check.
# labs/README.md lists what it offers.
#
# A check passes by reaching its end, says "not yet" with `fail`, and is "could not check" if it
# stops in any other way. Names that start with an underscore are private.

set -Eeuo pipefail
shopt -s inherit_errexit extglob
# Without TLS between tofu and its providers, a call takes half as long on a slow machine.
export LC_ALL=C TF_DISABLE_PLUGIN_TLS=1
export -n LABYARD_VERDICT
: "${LABYARD_TIME_SCALE:=1}"

# Random names in here start with an underscore, so that none can be a fixed one such as `log`.
_work=$(mktemp -d "${TMPDIR:-/tmp}/XXX")
_lock=/tmp/labyard-check.lock
_undo=()
_most_bytes=$((1024 * 1024))

# ---- Verdicts

# fail EXPECTED FOUND: ends the check as "not yet", also from a subshell or a pipeline.
fail() {
  if [[ ! -e $_work/broken && ! -e $LABYARD_VERDICT/found ]]; then
    _printable "$1" >"$LABYARD_VERDICT/expected"
    _printable "${2:-$(_say 'nothing')}" >"$LABYARD_VERDICT/found"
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
  script=$(mktemp "$_work/_XXX")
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
  [[ -e $1 ]] || fail "$(_say 'the file {1}' "$1")" "$(_say 'no such file')"
  [[ -f $1 ]] || fail "$(_say 'the file {1}' "$1")" "$(_say 'something by that name that is not a regular file')"
}

# text_of FILE: prints FILE tidied, or fails if it is missing or huge.
text_of() {
  need_file "$1"
  (($(stat -Lc %s "$1") <= _most_bytes)) || fail "$(_say 'a short text in {1}' "$1")" "$(_say 'more than 1 MiB')"
  tidy <"$1"
}

# expect_lines WHAT EXPECTED FOUND: fails unless both texts have the same lines, in any order.
expect_lines() {
  local expected found
  expected=$(sorted "$2")
  found=$(sorted "$3")
  [[ $found == "$expected" ]] || fail "$1:$(_listed "$expected")" "$found"
}

# expect_answer WHAT EXPECTED FOUND: as expect_lines, for lines that the learner has to work out.
# It names those that are wrong and only counts those that are missing.
expect_answer() {
  local expected found wrong missing
  expected=$(sorted "$2")
  found=$(sorted "$3")
  [[ $found != "$expected" ]] || return 0
  wrong=$(comm -13 <(printf '%s\n' "$expected") <(printf '%s\n' "$found") | tidy)
  [[ -z $wrong ]] || fail "$1" "$(_say 'lines that do not belong: {1}' "$wrong")"
  missing=$(comm -23 <(printf '%s\n' "$expected") <(printf '%s\n' "$found") | wc -l)
  fail "$1" "$(_say '{1} line(s) too few' "$missing")"
}

# expect_file FILE LINE...: fails unless FILE has just these lines, in any order.
expect_file() {
  local found
  found=$(text_of "$1")
  expect_lines "$(_say '{1} to hold just' "$1")" "$(sorted "${@:2}")" "${found:-$(_say 'an empty file')}"
}

_listed() { if [[ $1 == *$'\n'* ]]; then echo $'\n'"$1"; else echo " ${1:-$(_say 'nothing')}"; fi; }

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
