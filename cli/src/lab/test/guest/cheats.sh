# shellcheck shell=bash disable=SC2154
# What `--cheats` does in the guest, after a right answer has run.

# Anybody can write here, as a check may run a script as another user.
recordings=/tmp/labyard-recordings

# Prints `script|file<TAB>PATH` for each file that has been written since the last fingerprint and is not empty.
written() {
  local path first
  changes | while IFS= read -r path; do
    [[ $path == /* && -f $path && -s $path && ! -L $path ]] || continue
    first=''
    read -r -n 2 first <"$path" || true
    if [[ $first == '#!' || $path == *.sh || $path == *.py || -x $path ]]; then
      printf 'script\t%s\n' "$path"
    else
      printf 'file\t%s\n' "$path"
    fi
  done
}

# Prints `thing<TAB>property<TAB>value` for all that is not as in the step's snapshot, times aside.
outcome() {
  local path saved files=()
  survey step
  comm -z -3 <(timeless "$work/step/manifest") <(timeless "$lists/manifest") | tr '\n\0' '?\n' |
    sed -E 's/^\t([^\t]*)\t(.*)/\2\tis\t\1/; t; s/^([^\t]*)\t(.*)/\2\twas\t\1/'
  while IFS= read -r -d '' path; do
    saved=$work/step/files$path
    [[ -e $saved || -L $saved ]] || saved=$work/found/files$path
    if [[ -L $path ]]; then
      [[ $(readlink "$path") == "$(readlink "$saved")" ]] || printf '%s\ttarget\t%s\n' "$path" "$(readlink "$path")"
    elif [[ -f $path ]] && { [[ ! -f $saved ]] || ! cmp -s "$path" "$saved"; }; then
      files+=("$path")
    fi
  done <"$lists/changed"
  while IFS= read -r path; do
    if [[ -f $path ]]; then files+=("$path"); fi
    printf '%s\tis\t%s\n' "$path" "$(stat -c '%A %u:%g' "$path" 2>/dev/null)"
  done < <(changed_in_overlay step)
  if ((${#files[@]})); then
    printf '%s\0' "${files[@]}" | xargs -0 sha256sum | sed -E 's/^\\?([0-9a-f]+) .(.*)/\2\tcontent\t\1/'
    # A file that holds a time or a random id is never the same twice, but its length in lines is.
    { printf '%s\0' "${files[@]}" | xargs -0 grep -IHc '' || true; } | sed -E 's/:([0-9]+)$/\tlines\t\1/'
  fi
  describe_state
  cut -f1,2 "$lists/state" | sed 's/\t/\tis\t/'
}

timeless() { sed -zE 's/^([fl] [^ ]+ [^ ]+) [^\t]*/\1/' "$1" | sort -z; }

# try SECONDS SCRIPT PRELUDE: a learner's shell goes on to the check whether or not the last command worked.
try() { attempt "$@" || true; }

set_aside() { cp -a "$1" "$work/aside"; }
put_back() { cp -a "$work/aside" "$1"; }
remove() { rm -f "$1"; }

# overwrite PATH TEXT: with the mode that the answer gave the file.
overwrite() {
  [[ -e $1 ]] || put_back "$1"
  printf '%s\n' "$2" >"$1"
}

# The script itself stays beside its recorder, where it finds its neighbours and is part of any copy of the folder.
start_recording() {
  local real=.labyard-recorded
  rm -rf "$recordings"
  mkdir -m 777 "$recordings"
  cp "$work/aside" "${1%/*}/$real"
  chmod 755 "${1%/*}/$real"
  overwrite "$1" "#!/bin/bash
call=\$(mktemp $recordings/\$(date +%s%N).XXX)
printf %s \"\$*\" >\$call.arguments
bash -c '\"\$0\" \"\$@\"' \"\$(dirname \"\$0\")/$real\" \"\$@\" >\$call
status=\$?
echo \$status >\$call.status
cat \$call
exit \$status"
}

# Prints each call as a line of JSON. If the check made none, the script is run as a learner would try it.
stop_recording() {
  local call status=0 calls=("$recordings"/*.status) command=("${1%/*}/.labyard-recorded")
  if ((${#calls[@]} == 0)); then
    put_back "$1"
    [[ $1 != *.py ]] || command=(python3 "$1")
    call=$recordings/own
    attempt 10 "cd $(printf %q "${1%/*}/") && ${command[*]@Q} >$call" || status=$?
    : >"$call.arguments"
    echo "$status" >"$call.status"
    calls=("$call.status")
  fi
  for call in "${calls[@]:0:20}"; do
    call=${call%.status}
    head -c 65536 "$call" |
      jq -Rsc --rawfile arguments "$call.arguments" --argjson code "$(<"$call.status")" '{$arguments, output: ., $code}'
  done
  rm -rf "$recordings" "${1%/*}/.labyard-recorded"
}
