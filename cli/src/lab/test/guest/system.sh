# shellcheck shell=bash disable=SC2154
# Processes, systemd's units and mounts. Each is described by a line `thing<TAB>state<TAB>identity`.

# Neither stopped nor started: the machine's own, and those that come and go by themselves.
own_units='^(labyard-|cloud-|dbus|user@|user-runtime-dir@|modprobe@|apt-daily|systemd-)'

# Prints `KIND<TAB>NAME<TAB>PID<TAB>IDENTITY` for each process that is in a unit (`unit`), or was left running by a
# script (`job`, and `child` below it, with the job's identity). Whatever the agent is still running, such as a terminal
# and its jobs, is neither.
processes() {
  { grep -saH '' /proc/[0-9]*/{stat,cgroup} || true; } | awk -v self=$$ -v OFS='\t' '
    function top(pid) { while (pid in parent && parent[pid] != 1) pid = parent[pid]; return pid }
    { split($0, path, "/"); pid = path[3] }
    /^\/proc\/[0-9]+\/cgroup:(0:|[0-9]+:name=systemd):/ { group[pid] = $0; sub(/^[^:]*:[^:]*:[^:]*:/, "", group[pid]) }
    /^\/proc\/[0-9]+\/stat:/ {
      name[pid] = $0; sub(/^[^(]*\(/, "", name[pid]); sub(/\) [^)]*$/, "", name[pid]); gsub(/\t/, " ", name[pid])
      sub(/^.*\) /, "")
      if ($1 != "Z" && $20 != "") { parent[pid] = $2; session[pid] = $4; identity[pid] = pid "@" $20 }
    }
    END {
      agent = top(self)
      for (pid in parent) if (parent[pid] == agent && pid != session[self]) attended[pid] = 1
      for (pid in parent) listed[++count] = pid
      while (count) {
        pid = listed[count--]; job = top(pid)
        if (job == agent || !(job in parent) || (session[job] in attended)) continue
        if (group[job] == group[self] || group[job] ~ /\/session-[^\/]*\.scope$/)
          print (pid == job ? "job" : "child"), name[pid], pid, identity[job]
        else if (match(group[pid], /[^\/]*\.service$/)) print "unit", substr(group[pid], RSTART), pid, identity[pid]
      }
    }'
}

# Leaves all processes in $lists/processes.
describe_system() {
  local kind name identity point options active sub pattern
  processes | sort >"$lists/processes"
  while IFS=$'\t' read -r kind name _ identity; do
    [[ $kind != job ]] || printf 'process %s\trunning\t%s\n' "$name" "$identity"
  done <"$lists/processes"

  while read -r identity _ _ _ point options _; do
    for pattern in /usr "${unwatched[@]}"; do
      # shellcheck disable=SC2053
      [[ $point != $pattern && $point != $pattern/* ]] || continue 2
    done
    printf 'mount %s\t%s\t%s\n' "$point" "${options%%,*}" "$identity"
  done </proc/self/mountinfo

  [[ -d /run/systemd/system ]] || return 0
  systemctl list-units --full --plain --no-legend --type=service,socket,timer,path | while read -r name _ active sub _; do
    [[ ! $name =~ $own_units || $name == systemd-networkd.service ]] || continue
    # What a timer has just started will end by itself.
    case $active:$sub in
      inactive:* | activating:start) ;;
      failed:*) printf 'unit %s\tfailed\t-\n' "$name" ;;
      *) printf 'unit %s\tstarted\t-\n' "$name" ;;
    esac
  done
}

# only KIND A B: prints `name<TAB>state<TAB>identity` of the things of a kind that are in description A and not so in B.
only() { comm -23 "$2" "$3" | sed -n "s/^$1 //p"; }

# Again and again, in case they fork meanwhile.
end_new_jobs() {
  local pids round
  for ((round = 0; round < 50; round++)); do
    mapfile -t pids < <(awk -F '\t' 'FILENAME == ARGV[1] { if (/^process /) old[$3] = 1; next }
      $1 != "unit" && !($4 in old) { print $3 }' "$1/state" "$lists/processes")
    ((${#pids[@]})) || return 0
    kill -KILL "${pids[@]}" 2>/dev/null || true
    processes | sort >"$lists/processes"
  done
}

stop_new_units() {
  local units
  mapfile -t units < <(only unit "$lists/state" "$1/state" | cut -f1)
  ((${#units[@]})) || return 0
  systemctl stop -- "${units[@]}" 2>/dev/null || true
  systemctl reset-failed -- "${units[@]}" 2>/dev/null || true
}

# Stops the services that may remember the case: those with other processes than before, or with their name in a
# changed path. Succeeds if there were any.
stop_affected_units() {
  local unit units=() forked changed
  [[ -d /run/systemd/system ]] || return 1
  forked=$(sort "$1/processes" "$lists/processes" | uniq -u | cut -f2)
  changed=$(tr '\0' '\n' <"$lists/changed" | sed '\|^/var/log/|d' && cat "$lists/changed-in-usr")
  while read -r unit; do
    case $unit in
      docker.service) [[ $changed == */etc/docker/* ]] ;;
      systemd-networkd.service) [[ $changed == */etc/systemd/network/* ]] ;;
      docker.socket | containerd.service) false ;;
      *) [[ $'\n'$forked$'\n' == *$'\n'"$unit"$'\n'* || $changed == */"${unit%%[@.]*}"* ]] ;;
    esac && units+=("$unit")
  done < <(sed -n 's/^unit \(.*\)\tstarted\t-$/\1/p' "$1/state")
  ((${#units[@]})) || return 1
  systemctl stop -- "${units[@]}" 2>/dev/null || true
}

reload_units() {
  [[ -d /run/systemd/system ]] || return 0
  if grep -aqE '/systemd/|/etc/(init\.d|fstab)' "$lists"/changed{,-in-usr}; then systemctl daemon-reload; fi
}

# A unit that had failed is started too, so that it fails again.
start_units() {
  local units
  [[ -d /run/systemd/system ]] || return 0
  describe_system | sort >"$lists/system"
  mapfile -t units < <(only unit "$1/state" "$lists/system" | cut -f1)
  ((${#units[@]})) || return 0
  systemctl reset-failed -- "${units[@]}" 2>/dev/null || true
  systemctl start -- "${units[@]}" 2>/dev/null || true
}

# An error here ends the test, since the files of a mount that stayed would be taken for new ones and deleted.
restore_mounts() {
  local point identity flag
  only mount "$lists/state" "$1/state" | sort -r | while IFS=$'\t' read -r point _ identity; do
    printf -v point %b "$point"
    flag=$(sed -n "s/^mount .*\t\(r[ow]\)\t$identity\$/\1/p" "$1/state")
    if [[ $flag ]]; then mount -o "remount,$flag" "$point"; else umount --lazy "$point"; fi
  done
}
