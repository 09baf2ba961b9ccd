#!/usr/bin/env bash
# Runs a command against a new one-machine cluster, and then removes the cluster.
# Usage: with-local-cluster.sh FOLDER_OF_BINARIES sandbox|vm COMMAND...
set -euo pipefail

labyard=$(realpath "$1")/labyard
node=$2
shift 2

scratch=$(mktemp -d -t labyard-cluster-XXXXXX)
export LABYARD_HOME=$scratch/home LABYARD_OFFLINE=1
remove() {
  "$labyard" local down --purge || true
  rm -rf "$scratch"
}
trap remove EXIT

options=(--node "$node")
if [[ $node == vm ]]; then
  # Baking takes as long as one boot of the stock disk, and makes each boot after it several times shorter.
  "$labyard" image build --layout "$scratch/image"
  options+=(--image "$scratch/image")
fi
"$labyard" local up "${options[@]}"
variables=$("$labyard" local env)
eval "$variables"

"$@" || {
  status=$?
  tail -n 30 "$LABYARD_HOME"/logs/{operator,node}.log >&2
  exit "$status"
}
