# shellcheck shell=bash
# Sources the lab's shell.sh in each new terminal. /root/.bashrc sources this file.

# Only the agent's own shells do, and only once, or a shell.sh that starts a shell would never end.
if [[ $- == *i* && ! -v LABYARD_TERMINAL && $(</proc/$PPID/comm) == labyard-agent ]]; then
  export LABYARD_TERMINAL=1
  _labyard_exit='echo "[labyard] The lab'\''s shell.sh ended the shell, so this is a plain one."; exec /bin/bash'
  # shellcheck disable=SC2064
  trap "$_labyard_exit" EXIT
  # Without this, Ctrl-C would skip the rest of this file too.
  trap 'return 2>/dev/null' INT
  # Bash puts both streams back afterwards, wherever the script has sent them. In a list, `set -e` ends nothing.
  # shellcheck source=/dev/null
  . /data/labyard/shell.sh >&2 2>&1 || true
  set +eu
  trap - INT
  [[ $(trap -p EXIT) != *'[labyard]'* ]] || trap - EXIT
  unset _labyard_exit
fi
