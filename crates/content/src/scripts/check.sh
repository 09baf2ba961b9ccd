# shellcheck shell=bash disable=SC2154
# Ends the check library, and says where in the author's scripts a check broke. It does so in bash's own form, with
# lines of the whole script, which the gateway turns into those of lib.sh and check.sh.

# Prints the innermost place in the author's scripts from which the caller was reached.
_place() {
  local line
  for line in "${BASH_LINENO[@]}"; do
    if ((line > _last_library_line)); then
      echo "$0: line $line: "
      return
    fi
  done
}

_report_error() {
  ((BASHPID == $$)) || return 0
  _is_reported=1
  echo "$(_place)the check stopped at: $1" >&2
}

# An unset variable ends the shell without the ERR trap. In a function of the library, bash names only the library's line.
_report_exit() {
  local status=$? frame=1 defined
  [[ $status != 0 && ! -v _is_reported && ${FUNCNAME[1]} != _stop ]] || return "$status"
  while ((frame < ${#FUNCNAME[@]} && BASH_LINENO[frame] <= _last_library_line)); do ((++frame)); done
  if ((frame < ${#FUNCNAME[@]})); then
    read -r _ defined _ < <(shopt -s extdebug && declare -F "${FUNCNAME[frame]}")
    ((defined > _last_library_line)) ||
      echo "$0: line ${BASH_LINENO[frame]}: the check stopped in ${FUNCNAME[frame]}" >&2
  fi
  return "$status"
}

# Without this, `misspelt ... || fail` would blame the learner.
command_not_found_handle() { broken "$(_place)$1: command not found"; }

trap '_report_error "$BASH_COMMAND"' ERR
trap '_report_exit || _finish; _finish' EXIT
_last_library_line=$LINENO
