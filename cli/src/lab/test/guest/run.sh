# shellcheck shell=bash
# The first of the files that `labyard lab test` sends to the guest, followed by a few calls, with every request.

set -euo pipefail
shopt -s nullglob
export LC_ALL=C

work=/data/lab-test
# In memory, so that a case which fills the disk can be undone.
lists=/run/labyard/lab-test

# What follows deletes files and ends processes, which must never happen on any other machine.
if [[ ! -e /run/labyard/inventory.json ]]; then
  echo 'this is not a provisioned lab machine' >&2
  exit 1
fi
[[ -d $work && -d $lists ]] || mkdir -p "$work" "$lists"

# A request that was interrupted may not have ended yet.
exec 9>"$lists/lock"
flock 9

# attempt SECONDS SCRIPT [PRELUDE]: runs an author's script.
# The output goes to a file, so that what the script leaves running cannot hold the request open.
attempt() {
  local status=0
  printf '%s\n' "$2" >"$work/script.sh"
  printf '%s\n' "${3-}" >"$work/lib.sh"
  (cd /root && exec env -u LC_ALL timeout -k 5 "$1" bash -c ". $work/lib.sh; . $work/script.sh" 9>&-) \
    >"$work/log" 2>&1 || status=$?
  rm -f "$work/script.sh" "$work/lib.sh"
  return "$status"
}

# run LABEL SCRIPT [PRELUDE]: runs a script that has to succeed, and shows its output only if it does not.
run() {
  attempt 600 "${@:2}" && return
  echo "$1 exited with status $?" >&2
  tail -c 2000 "$work/log" >&2
  exit 1
}

# Saves a setup where `bash "$setup"` runs it as the agent does: from a file, and not sourced like an answer.
setup=$lists/setup.sh
save_setup() { printf '%s\n' "$1" >"$setup"; }

# lab_setup SCRIPT
lab_setup() {
  save_setup "$1"
  run setup.sh "exec bash $setup </dev/null"
}

# step_setup SCRIPT: the script has its own time limit, and its own way to say how it failed.
step_setup() {
  save_setup "$1"
  (cd /root && exec env -u LC_ALL bash "$setup" </dev/null >&2 9>&-)
}

# For tools that exit with 1 when a file changes or goes away while they read it.
tolerating_races() { "$@" || (($? == 1)); }
