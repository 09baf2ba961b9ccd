# shellcheck shell=bash disable=SC2154
# No socket holds a caller meanwhile, so Ready waits for the server, unless the learner has turned it off.
if systemctl --quiet is-enabled ssh.service; then timeout "$limit" systemctl start ssh.service; fi
