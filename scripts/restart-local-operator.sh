#!/usr/bin/env bash
# Restarts the one-machine cluster's operator, as a rollout would elsewhere. Run `eval "$(labyard local env)"` first.
set -euo pipefail

# `local status` exits 1 while the operator is down.
operator_pid() {
  { labyard local status --output json || true; } | jq -r '.processes[] | select(.name == "operator") | .pid // empty'
}

pid=$(operator_pid)
if [[ -z $pid ]]; then
  echo "The one-machine cluster has no running operator. Start it with: labyard local up" >&2
  exit 1
fi
kill "$pid"
while [[ $(operator_pid) == "$pid" ]]; do sleep 0.2; done
labyard local up
