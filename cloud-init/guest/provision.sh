#!/bin/bash
# Runs the stages at every boot, and records each one's outcome for the agent to serve.
# shellcheck source=SCRIPTDIR/lib.sh
source /usr/local/lib/labyard/lib.sh

states=/run/labyard/stages

# The uptime, because the clock may be stepped while a stage runs.
milliseconds() {
    local uptime
    read -r uptime _ </proc/uptime
    echo $((10#${uptime/./} * 10))
}

record() {
    printf '%s\n' "$2" >"$states/.$1"
    mv "$states/.$1" "$states/$1.state"
}

stage() {
    local started cause log=$states/$1.log
    started=$(milliseconds)
    echo running >"$states/$1.state"
    if bash "/usr/local/lib/labyard/stages/$1.sh" </dev/null >"$log" 2>&1; then
        record "$1" "succeeded $(($(milliseconds) - started))"
    else
        cause=$(tail -n 1 "$log")
        record "$1" "failed $(($(milliseconds) - started)) ${cause:-it stopped without a message}"
        return 1
    fi
}

# The cluster's resolver closes with the network. Without this, every look-up would wait for it to time out.
switch_resolvers() {
    local file
    if [[ -d /run/systemd/resolve ]]; then
        systemctl stop systemd-resolved.service || true
    fi
    mkdir -p /run/systemd/resolve
    # Docker reads the second file when the first has named systemd's stub.
    for file in /etc/resolv.conf /run/systemd/resolve/resolv.conf; do
        printf 'nameserver %s\n' "${nameservers[@]:-127.0.0.1}" >"$file"
    done
}

rm -rf "$states" /run/labyard/released /run/labyard/inventory.json
mkdir -p "$states"

stage disk || exit
{ stage opentofu && stage providers; } &
beside=$!
status=0
stage docker && stage images || status=1
wait "$beside" && ((status == 0)) || exit

# The operator closes the network, proves that it is closed, and only then seals the guest.
: >/run/labyard/released
until [[ -e $sealed ]]; do sleep 0.2; done
switch_resolvers
stage self-test
