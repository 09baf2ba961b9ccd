#!/usr/bin/env bash
# The image that `make run` bakes for its next start.
# Usage: run-image.sh find   prints the image's name, if these very binaries have finished baking it
#        run-image.sh bake   bakes it in the background otherwise, until `labyard local down`
set -euo pipefail

[[ $(labyard local status -o json || true) =~ \"home\":\ \"([^\"]+)\" ]] || exit 0
home=$(cd "${BASH_REMATCH[1]}" && pwd -P)
folder=$home/baked
settings=$(<"$home/cluster.json")

# Only the standard machine on real guests is baked, so an image or a configuration of the user's stays in force.
[[ $settings == *'"node": "vm"'* && $settings == *'"image": null'* && $settings =~ \"overlay\":\ (null|\{\}) ]] || exit 0
offline=()
if [[ $settings == *'"offline": true'* ]]; then offline=(--offline); fi

# The binaries hold the pins, the stages and the agent. A layout appears only whole.
labyard=$(readlink -f "$(command -v labyard)")
key=$(cat "$labyard" "$labyard-agent" | sha256sum)
layout=$folder/${key:0:16}${offline[*]}

case $1 in
  find)
    # One that cannot be loaded is baked again.
    if [[ -d $layout ]] && ! labyard image load "$layout"; then rm -rf "$layout"; fi
    ;;
  bake)
    [[ ! -d $layout ]] || exit 0
    mkdir -p "$folder" "$home/logs"
    exec 9>"$folder/lock"
    flock --nonblock 9 || exit 0
    rm -rf "${folder:?}"/*/
    # These two variables make it a process of the cluster (crates/local/src/process.rs), which `down` ends.
    mark=$(printf %s "$home" | sha256sum)
    LABYARD_PROCESS_OF=${mark:0:32} LABYARD_PROCESS=bake setsid "$0" supervise </dev/null &>"$home/logs/bake.log" &
    echo "Baking a disk in the background, which takes as long as a first boot. Once that is done, \`make run\` starts from it." >&2
    ;;
  supervise)
    # Without the marks, or `down` would also end the process that cleans up after an interrupted bake.
    env -u LABYARD_PROCESS_OF -u LABYARD_PROCESS nice labyard image build "${offline[@]}" --layout "$layout.new" &
    bake=$!
    trap 'kill -INT $bake; wait $bake; exit 1' TERM
    wait "$bake"
    # A bake falls back to the substitutes if it loses the network, and an online cluster must not get those.
    if [[ ${offline[*]} ]] || ! grep -q 'stands in for' "$home/logs/bake.log"; then mv "$layout.new" "$layout"; fi
    ;;
esac
