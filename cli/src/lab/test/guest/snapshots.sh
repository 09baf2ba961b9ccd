# shellcheck shell=bash disable=SC2154
# Snapshots of the whole machine, and fingerprints that show what a check has changed.

# It is there for as long as the boot in which the snapshot `found` was taken.
boot_mark=$lists/booted

describe_state() { { describe_system && describe_docker; } | sort >"$lists/state"; }

# save NAME SAVE RESTORE: the snapshot keeps its own restore script, so any later run can put it back.
save() {
  local snapshot=$work/$1
  rm -rf "$snapshot"
  mkdir -p "$snapshot/extra"
  printf '%s' "$3" >"$snapshot/restore.sh"
  [[ -z $2 ]] || LABYARD_SNAPSHOT=$snapshot/extra run tests/save.sh "$2"
  [[ $1 != found ]] || choose_files
  save_files "$1"
  describe_state
  cp "$lists"/{state,processes} "$snapshot"
  : >"$snapshot/whole"
}

# end_leftovers NAME: the part of a restore that comes first on all machines, if there is a snapshot to go back to.
end_leftovers() {
  [[ -e $work/$1/whole && -e $boot_mark ]] || return 0
  describe_state
  stop_new_units "$work/$1"
  end_new_jobs "$work/$1"
  remove_new_from_docker "$work/$1"
}

# restore NAME: prints what could not be put back, as `replay<TAB>THING` if a step made it, or else `lost<TAB>THING`.
restore() {
  local snapshot=$work/$1 differs='' written='' stopped=''
  [[ -e $snapshot/whole ]] || { echo "the snapshot $snapshot has gone" >&2 && exit 1; }
  describe_state
  if ! cmp -s "$lists/state" "$snapshot/state"; then
    differs=1
    stop_new_units "$snapshot"
    end_new_jobs "$snapshot"
    remove_new_from_docker "$snapshot"
    restore_mounts "$snapshot"
  fi
  # An author who restores containers knows best what is in them.
  [[ -s $snapshot/restore.sh ]] || written=$(written_containers "$snapshot")

  survey "$1"
  changed_in_overlay "$1" >"$lists/changed-in-usr"
  if stop_affected_units "$snapshot"; then stopped=1; fi
  if stop_affected_containers "$snapshot"; then stopped=1; fi
  [[ -z $stopped ]] || survey "$1"
  if [[ -d $work/overlay ]] && { [[ -s $lists/changed-in-usr ]] || ! has_overlay; }; then
    unmount_overlay
    mount_overlay "$1"
  fi
  restore_files "$1"
  reload_units
  : >"$snapshot/stamp"
  # Most cases change only files.
  [[ $differs$written$stopped || -s $snapshot/restore.sh ]] || return 0

  start_units "$snapshot"
  restore_containers "$snapshot"
  [[ ! -s $snapshot/restore.sh ]] || LABYARD_SNAPSHOT=$snapshot/extra run tests/restore.sh "$(<"$snapshot/restore.sh")"
  describe_state
  report_losses "$snapshot" "$written"
  # What was started again has a new identity, and a loss is said only once.
  cp "$lists"/{state,processes} "$snapshot"
}

report_losses() {
  local thing made
  [[ $2 ]] || ! cmp -s "$lists/state" "$1/state" || return 0
  made=$'\n'$(comm -23 "$1/state" "$work/found/state")
  comm -3 <(cut -f1,2 "$1/state") <(cut -f1,2 "$lists/state") | sed 's/^\t//' | cut -f1 | sort -u - <(echo "$2") |
    while IFS= read -r thing; do
      [[ $thing ]] || continue
      if [[ $made == *$'\n'"$thing"$'\t'* ]]; then printf 'replay\t%s\n' "$thing"; else printf 'lost\t%s\n' "$thing"; fi
    done
}

# begin SAVE RESTORE: remembers the machine as it was found, or goes back to how an earlier run found it.
begin() {
  if [[ -e $work/found/whole && -e $boot_mark ]]; then
    restore found
    return
  fi
  # The system may be another since the machine has booted again, but /root is the same.
  if [[ -e $work/found/whole ]]; then
    find /root -xdev -mindepth 1 -delete
    cp -a "$work/found/files/root/." /root/
    printf 'lost\t%s\n' 'what the kept run changed outside /root'
  fi
  unmount_overlay
  rm -rf "${work:?}"/*
  save found "$1" "$2"
  : >"$boot_mark"
}

finish() {
  [[ ! -e $work/found/whole || ! -e $boot_mark ]] || restore found
  unmount_overlay
  rm -rf "$work" "$lists"
}

# Lines of `thing<TAB>property`. Only in /root is each file read, as the rest can be large.
describe() {
  walk -type d -printf '%p/\t%m %U:%G\n' -o -type f,l -printf '%p\t%y %m %U:%G %s %T@\n' -o -printf '%p\t%y\n'
  describe_overlay "$work/overlay/upper"
  { find /root -xdev -type f -exec sha256sum {} + 2>/dev/null || true; } | sed -E 's/^\\?([0-9a-f]+) .(.*)/\2\t\1/'
  describe_system
  describe_docker
}

fingerprint() {
  describe | sort >"$lists/fingerprint"
}

# Prints what differs from the last fingerprint, and takes a new one. A check that asks a server something
# is not to blame for the server's log.
changes() {
  mv "$lists/fingerprint" "$lists/previous"
  fingerprint
  ! cmp -s "$lists"/{previous,fingerprint} || return 0
  comm -3 "$lists"/{previous,fingerprint} | sed 's/^\t//; \|^/var/log/|d' | cut -f1 | sort -u |
    comm -23 - <(open_files -perm -u+w | tr '\0' '\n' | sort)
}
