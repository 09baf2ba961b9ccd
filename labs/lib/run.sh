# Running the learner's work, on a copy and within limits.

_most_processes=400
_job=''
_original=''

# scratch: prints the path of a new, empty directory that goes away with the check.
scratch() { mktemp -d "$_work/_XXX" || broken 'no room for a temporary directory'; }

# use_copy DIR: copies DIR to $COPY. From then on `run` starts in DIR but sees the copy there, so
# even absolute paths cannot reach the learner's files. Change $COPY to give unseen input.
use_copy() {
  [[ -d $1 ]] || fail "$(_say 'the directory {1}' "$1")" "$(_say 'no such directory')"
  _original=$1
  COPY=$(scratch)
  cp -a "$1/." "$COPY" 2>/dev/null || _explain_failed_copy "$1"
  # The execute bit is not graded, and a lock that the learner holds is not held on the copy.
  find "$COPY" -type f \( -name '*.sh' -exec chmod u+x {} + -o -name '.*.lock.info' -delete \)
  _detach_links
}

# The half-made copy goes first, as there may be no room left even for a message.
_explain_failed_copy() {
  local needed free size path
  rm -rf "$COPY"
  read -r needed _ < <(du -sk "$1")
  free=$(df -k --output=avail "$_work" | tail -n 1)
  ((needed >= free)) || broken "could not copy $1"
  read -r size path < <(find "$1" -type f -printf '%k %p\n' | sort -rn | sed -n 1p)
  fail "$(_say '{1} to fit in the {2} MiB that are free for a copy of it' "$1" $((free / 1024)))" \
    "$(_say '{1} MiB, of which {2} is {3} MiB; move or delete that, or free some space' \
      $((needed / 1024)) "$path" $((size / 1024)))"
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
  if [[ $1 == on || $1 == labyard-on ]]; then
    _on _run "$seconds" labyard-on "${@:2}"
  else
    _run "$seconds" "$@"
  fi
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
      fail "$(_say 'the first line of {1} to name a program that is installed' "$1")" "$first"
  fi
  _run "$seconds" "$interpreter" ${option:+"$option"} "$@"
  _judge_run "${1##*/}"
  [[ $first != *$'\r' || -z $ERR ]] || ERR+=$'\n'$(_say '({1} has Windows line endings)' "${1##*/}")
}

# on MACHINE COMMAND...: runs it on that machine as root, with its streams and its exit code.
# A machine that cannot be reached says nothing about the learner's work, so the check is broken.
on() { _on labyard-on "$@"; }

# The exit code cannot tell: 255 is also what a command such as ssh gives when it fails.
_on() {
  local status=0
  local -x LABYARD_ON_ERRORS=$_work/_on$BASHPID
  type -P labyard-on >/dev/null || broken "'on' needs a lab that has machines"
  if [[ $1 == _run ]]; then "$@"; else "$@" || status=$?; fi
  [[ ! -s $LABYARD_ON_ERRORS ]] || broken "$(<"$LABYARD_ON_ERRORS")"
  return "$status"
}

# outcome: describes the last run, for the FOUND of a `fail`.
outcome() {
  if [[ -n $OUT ]]; then
    _say 'exit code {1} and the output: {2}' "$STATUS" "$(_ending "$OUT")"
  else
    _say 'exit code {1} and no output' "$STATUS"
  fi
  [[ -z $ERR ]] || _say 'on stderr: {1}' "$(_ending "$ERR")"
}

# Prints the end of a text, from the start of a line if there is one.
_ending() {
  local text=$1
  if ((${#text} > 400)); then
    text=${text: -400}
    text=...$'\n'${text#*$'\n'}
  fi
  printf '%s\n' "$text"
}

_judge_run() {
  [[ -z $_trouble ]] || fail "$(_say '{1} to finish by itself, with a modest amount of output' "$1")" "$_trouble"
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
      _trouble=$(_say 'it was stopped after starting more than {1} processes' "$_most_processes")
    elif [[ -s $_work/status ]]; then
      # A child in the background, such as tee, gets a moment to write the last of the output.
      ((--grace > 0)) || break
    elif ((SECONDS > deadline)); then
      _trouble=$(_say 'it was still running after {1} seconds' "$seconds")
    elif ! kill -0 "$_job" 2>/dev/null && [[ ! -s $_work/status ]]; then
      broken "could not run $2: $(<"$_work/log")"
    fi
  done
  _end_job
  exec {bell}>&-
  _swap_back
  [[ -z $(find "$_work/out" "$_work/err" -size +"$_most_bytes"c) ]] ||
    _trouble=$(_say 'it was stopped after printing more than 1 MiB')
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
