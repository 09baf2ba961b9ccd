# shellcheck shell=bash disable=SC2154
# Runs steps' setups, each until it has once succeeded on this disk. The records and the lock are in the guest, which
# runs this to its end whatever becomes of its caller, so any number of callers may ask at once.
# The caller sets two folders: `records`, which lasts as long as the disk, and `work`.
#
# The first line of the output names the step that failed, and the second says how. The rest is the end of its log.

began=${EPOCHREALTIME/./}

give_up() {
  printf '%s\n' "$1" "$2"
  [[ -z ${3-} ]] || tail -c 4000 "$3"
  exit 1
}

# lock ID SECONDS: it is kept from the first setup that has to run until this script ends.
lock() {
  [[ ! -v is_locked ]] || return 0
  { mkdir -p "$records" "$work" && exec 9>"$work/.lock"; } || give_up "$1" 'could not be started, as the disk is full or read-only'
  flock --wait "$2" 9 || give_up "$1" 'is still waiting for another setup'
  is_locked=1
}

run_once() {
  local id=$1 seconds=$2 record=$records/$1 script=$work/$1/setup.sh status how started=$SECONDS
  # Made now and renamed later, which still works after a setup that fills the disk.
  { mkdir -p "${script%/*}" && printf '%s\n' "$3" >"$script" && : >"$record.begun" && rm -f "$record.log" && : >"$record.log"; } ||
    give_up "$id" 'could not be started, as the disk is full or read-only'
  # What it leaves in the background holds neither the lock nor the agent's pipes.
  timeout --kill-after 3 "$seconds" bash "$script" &>>"$record.log" 9>&-
  status=$?
  rm -f "$script"
  if ((status == 0)); then
    mv "$record.begun" "$record.done" && return
    how='could not be recorded'
  elif ((status >= 124 && SECONDS - started >= seconds)); then
    how="did not finish within $seconds s"
  else
    how="exited with $status"
  fi
  echo "${EPOCHREALTIME/./} $how" >"$work/$id/failed"
  return 1
}

# step ID SECONDS required|optional TEXT: the failure of an optional setup holds nothing up, and is not tried again.
step() {
  local id=$1 failed=$work/$1/failed when=0 how
  [[ ! -e $records/$id.done ]] || return 0
  lock "$id" "$2"
  [[ ! -e $records/$id.done ]] || return 0
  if [[ $3 == optional ]]; then
    [[ -e $failed ]] || run_once "$id" "$2" "$4"
    return 0
  fi
  [[ ! -e $failed ]] || read -r when _ <"$failed"
  # Whoever waited while it failed shares that failure, and only a later caller tries it again.
  ((began < when && when <= ${EPOCHREALTIME/./})) || ! run_once "$id" "$2" "$4" || return 0
  read -r _ how <"$failed"
  give_up "$id" "${how:-failed}" "$records/$id.log"
}
