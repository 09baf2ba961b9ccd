# shellcheck shell=bash
# The part of `labyard lab test` that runs in the guest: snapshots, answers and fingerprints.
# The command sends this text, followed by a few calls, with every request.

set -euo pipefail
export LC_ALL=C

work=/data/lab-test

# What follows empties /root, which must never happen on any other machine.
if [[ ! -e /run/labyard/inventory.json ]]; then
  echo 'this is not a provisioned lab machine' >&2
  exit 1
fi
mkdir -p "$work"

# run LABEL SCRIPT [PRELUDE]: runs an author's script, and shows its output only if it fails.
# The output goes to a file, so that what the script leaves running cannot hold the request open.
run() {
  local status=0 limit=$((600 * ${LABYARD_TIME_SCALE:-1}))
  printf '%s\n' "$2" >"$work/script.sh"
  printf '%s\n' "${3-}" >"$work/lib.sh"
  (cd /root && env -u LC_ALL timeout -k 5 "$limit" bash -c ". $work/lib.sh; . $work/script.sh") \
    >"$work/log" 2>&1 || status=$?
  rm -f "$work/script.sh" "$work/lib.sh"
  if ((status != 0)); then
    echo "$1 exited with status $status" >&2
    tail -c 2000 "$work/log" >&2
    exit 1
  fi
}

# save NAME SAVE RESTORE: the snapshot keeps its own restore script, so any later run can put it back.
save() {
  local snapshot=$work/$1 new=$work/$1.new
  rm -rf "$snapshot" "$new"
  mkdir -p "$snapshot/extra"
  printf '%s' "$3" >"$snapshot/restore.sh"
  [[ -z $2 ]] || LABYARD_SNAPSHOT=$snapshot/extra run tests/save.sh "$2"
  cp -a /root "$new"
  mv "$new" "$snapshot/root"
}

restore() {
  local snapshot=$work/$1
  [[ -d $snapshot/root ]] || { echo "the snapshot $snapshot has gone" >&2 && exit 1; }
  chmod -R u+rwX /root
  find /root -xdev -mindepth 1 -delete
  cp -a "$snapshot/root/." /root/
  [[ ! -s $snapshot/restore.sh ]] || LABYARD_SNAPSHOT=$snapshot/extra run tests/restore.sh "$(<"$snapshot/restore.sh")"
}

# begin SAVE RESTORE: remembers the machine as it was found, or goes back to how an earlier run found it.
begin() {
  if [[ -d $work/found/root ]]; then restore found; else save found "$1" "$2"; fi
}

finish() {
  [[ ! -d $work/found/root ]] || restore found
  rm -rf "$work"
}

# Lines of `thing<TAB>property`.
# One curl asks Docker for both lists, since each process is slow under emulation.
describe() {
  find /root -xdev -type d -printf '%p/\t%m %U\n' -o -printf '%p\t%y %m %U %T@ %l\n'
  find /root -xdev -type f -exec sha256sum {} + | sed -E 's/^\\?([0-9a-f]+) .(.*)/\2\t\1/'
  [[ -S /run/docker.sock ]] || return 0
  curl -fsS --unix-socket /run/docker.sock 'http://localhost/containers/json?all=1' 'http://localhost/images/json' |
    jq -r '.[] | if .Names then "container \(.Names[0] | ltrimstr("/"))\t\(.Id) \(.State)"
                 else "image \((.RepoTags // [])[])\t\(.Id)" end'
}

fingerprint() {
  describe >"$work/fingerprint"
}

# Prints what differs from the last fingerprint, and takes a new one.
changes() {
  mv "$work/fingerprint" "$work/previous"
  fingerprint
  sort "$work/previous" "$work/fingerprint" | uniq -u | cut -f1 | uniq | sed -n 1,10p
}
