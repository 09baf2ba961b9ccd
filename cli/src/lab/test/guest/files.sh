# shellcheck shell=bash disable=SC2154
# Saves and puts back files. Lists of paths are sorted, and each path ends in a NUL.
#
# The snapshot `found` copies all that is watched, and any other only what differs from it. /usr is too large to copy
# or to search for each case, so it gets an overlay, whose upper folder holds just what has changed.

# What belongs to the kernel, to Labyard, or to a service that keeps its own books.
unwatched=(
  /proc /sys /dev "$work" /data/labyard {/run,/var/lib}/labyard '/tmp/labyard*' '/dev/shm/labyard*'
  {/data,/var/lib}/docker '/run/docker*' {/run,/var/lib,/opt}/containerd {/run,/var/lib}/systemd
  /run/{blkid,chrony,cloud-init,credentials,dbus,log,mount,nextroot,runc,udev,user,utmp} '/run/*.lock'
  /var/lib/cloud /var/log/journal {,/var}'/tmp/systemd-private-*'
  # Any login by SSH writes to these.
  '/run/motd.dynamic*' /var/lib/{lastlog,wtmpdb}
  # A Kubernetes node's. Its database would not survive being overwritten while it runs.
  /data/kubernetes /var/lib/{cni,etcd,kubelet} /var/log/{containers,pods} {/run,/run/netns}'/cni-*' /root/.kube/cache
)
# It is mounted at /root.
[[ ! /data/root -ef /root ]] || unwatched+=(/data/root)

# Chooses, once, what to leave out besides: whatever is read-only, and /usr if it takes an overlay.
choose_files() {
  local point options
  mkdir -m 755 "$work/found/usr"
  while read -r _ _ _ _ point options _; do
    [[ $options != ro* ]] || printf '%b\n' "$point"
  done </proc/self/mountinfo >"$work/skipped"
  # An overlay would hide what is mounted below it.
  if [[ -w /usr && $(</proc/self/mountinfo) != *' /usr/'* ]] && mount_overlay found 2>/dev/null; then
    echo /usr >>"$work/skipped"
  else
    rm -rf "$work"/overlay*
  fi
}

# walk EXPRESSION...: runs find on all that is watched.
walk() {
  local roots=(/) pruned=(-false) skipped path rest
  mapfile -t skipped <"$work/skipped"
  for path in /dev/shm /run/systemd/system /data/docker/volumes/*/_data; do
    [[ ! -d $path ]] || roots+=("$path")
  done
  # A sandbox has a /usr/local of its own in a /usr that is read-only.
  [[ -w /usr || ! -w /usr/local ]] || roots+=(/usr/local)
  while read -r _ _ _ _ path rest; do
    case ${rest#*- } in
      proc\ * | sysfs\ * | devtmpfs\ * | devpts\ * | nsfs\ * | cgroup*) [[ $path =~ ^/(proc|sys|dev)/ ]] || skipped+=("$path") ;;
    esac
  done </proc/self/mountinfo
  for path in "${unwatched[@]}" "${skipped[@]}"; do pruned+=(-o -path "$path"); done
  tolerating_races find "${roots[@]}" -ignore_readdir_race \( "${pruned[@]}" \) -prune -o \( "$@" \)
}

# survey SNAPSHOT: lists each file's properties in $lists/manifest, and in $lists/changed the paths that are not as saved.
# The time of the last change also gives away what the properties do not show, such as a new ACL.
survey() {
  local snapshot=$work/$1
  walk -type s -printf 's\t%p\0' -o \( -type f,l -printf '%y %m %U:%G %s %T@\t%p\0' -o -printf '%y %m %U:%G\t%p\0' \) \
    -cnewer "$snapshot/stamp" -fprint0 "$lists/touched" | sort -z >"$lists/manifest"
  [[ -s $lists/manifest ]] || { echo "cannot list the machine's files" >&2 && exit 1; }
  sort -zm "$snapshot/manifest" "$lists/manifest" | uniq -zu | cut -zf2- | sort -zu - "$lists/touched" >"$lists/changed"
}

# copy FROM TO: copies the listed paths, and nothing below them, from one root to another.
copy() {
  local exactly=(--numeric-owner --acls --xattrs '--xattrs-include=*')
  sed -z 's/^/./' |
    tolerating_races tar -cC "$1" "${exactly[@]}" --format=posix --sparse --ignore-failed-read --warning=none \
      --no-recursion --null -T - |
    tar -xpC "$2" "${exactly[@]}" --overwrite --delay-directory-restore --warning=none
}

# The changed paths, and their folders, whose times a copy changes.
changed_and_parents() { sed -zE 'p; s|/[^/]*$||' "$lists/changed" | sort -zu; }

save_files() {
  local snapshot=$work/$1
  mkdir "$snapshot/files"
  : >"$snapshot/stamp"
  : >"$snapshot/manifest"
  survey found
  mv "$lists/manifest" "$snapshot/manifest"
  cut -zf2- "$snapshot/manifest" | sort -z >"$snapshot/paths"
  changed_and_parents | comm -z -12 - "$snapshot/paths" | tee "$snapshot/copied" | copy / "$snapshot/files"
  [[ $1 == found || ! -d $work/overlay ]] || cp -a "$work/overlay/upper" "$snapshot/usr"
}

# Follows a survey of the same snapshot.
restore_files() {
  local snapshot=$work/$1
  [[ -s $lists/changed ]] || return 0
  replace_changed "$snapshot" 2>/dev/null && return
  # Even root cannot replace a file that is immutable or append-only.
  xargs -0r chattr -f -ia <"$lists/changed" &>/dev/null || true
  replace_changed "$snapshot"
}

replace_changed() {
  # A file that a process has open is overwritten in place, or the process would go on with a deleted one.
  { kinds "$1/manifest" && kinds "$lists/manifest"; } | sort -z | uniq -zd >"$lists/same" &&
    { sed -zn 's/^d//p' "$lists/same" && open_files -true | sed -z 's/^/f/' | comm -z -12 - "$lists/same" | cut -zc2-; } |
    sort -z >"$lists/kept" &&
    cut -zf2- "$lists/manifest" | sort -z | comm -z -12 - "$lists/changed" | comm -z -23 - "$lists/kept" |
    xargs -0r rm -rf --one-file-system -- &&
    changed_and_parents | comm -z -12 - "$1/paths" >"$lists/wanted" &&
    { ! type -P setfacl >/dev/null || comm -z -12 "$lists"/{kept,wanted} | xargs -0r setfacl -bP -- || true; } &&
    comm -z -23 "$lists/wanted" "$1/copied" | copy "$work/found/files" / &&
    comm -z -12 "$lists/wanted" "$1/copied" | copy "$1/files" /
}

# Each path of a manifest, after the letter of its type.
kinds() { sed -zE 's/^(.)[^\t]*\t/\1/' "$1"; }

# open_files TEST...
open_files() {
  { find /proc/[0-9]*/fd -lname '/*' "$@" -printf '%l\0' 2>/dev/null || true; } | sort -zu
}

has_overlay() { [[ $(</proc/self/mountinfo) == *' - overlay lab-test '* ]]; }

# mount_overlay SNAPSHOT: in new folders, since processes that were started from the last overlay keep that one busy.
mount_overlay() {
  local new=$work/overlay.$EPOCHREALTIME
  mkdir -p "$new/work" && cp -a "$work/$1/usr" "$new/upper" && ln -sfn "$new" "$work/overlay" &&
    find "$work" -maxdepth 1 -name 'overlay.*' ! -path "$new" -exec rm -rf {} + &&
    mount -t overlay lab-test -o "lowerdir=/usr,upperdir=$new/upper,workdir=$new/work,redirect_dir=on" /usr
}

unmount_overlay() { ! has_overlay || umount --lazy /usr; }

# describe_overlay UPPER
describe_overlay() {
  [[ ! -d $1 ]] || find "$1" -mindepth 1 -type d -printf '/usr/%P/\t%m %U:%G\n' -o -printf '/usr/%P\t%y %m %U:%G %s %T@\n'
}

# Prints the paths below /usr that are not as in the snapshot.
changed_in_overlay() {
  [[ -d $work/overlay ]] || return 0
  { describe_overlay "$work/$1/usr" && describe_overlay "$work/overlay/upper"; } | sort | uniq -u | cut -f1 | uniq
}
