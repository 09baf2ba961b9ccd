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

# stage NAME [STARTED]
stage() {
    local started cause log=$states/$1.log
    started=${2:-$(milliseconds)}
    echo running >"$states/$1.state"
    if bash "/usr/local/lib/labyard/stages/$1.sh" </dev/null >>"$log" 2>&1; then
        record "$1" "succeeded $(($(milliseconds) - started))"
    else
        cause=$(tail -n 1 "$log")
        record "$1" "failed $(($(milliseconds) - started)) ${cause:-it stopped without a message}"
        return 1
    fi
}

# The cluster's resolver closes with the network. Without this, every look-up would wait for it to time out.
switch_resolvers() {
    local file files=(/run/systemd/resolve/{stub-,}resolv.conf)
    # In a Persistent disk's system this one is the learner's.
    [[ -e $switched ]] || files+=(/etc/resolv.conf)
    if [[ -d /run/systemd/resolve ]]; then
        systemctl stop systemd-resolved.service || true
    fi
    mkdir -p /run/systemd/resolve
    # Docker reads systemd's list when /etc/resolv.conf has named its stub.
    for file in "${files[@]}"; do
        printf 'nameserver %s\n' "${nameservers[@]:-127.0.0.1}" >"$file"
    done
}

run_stages() {
    local name
    for name; do stage "$name" || return; done
}

install_everything() {
    local beside status=0
    run_stages "${side_stages[@]}" &
    beside=$!
    run_stages "${stages[@]}" || status=1
    wait "$beside" && ((status == 0)) || return
    [[ -z $install_script ]] || stage install
}

skip_everything() {
    local name
    for name in "${stages[@]}" "${side_stages[@]}" ${install_script:+install}; do
        echo "The disk has it already" >"$states/$name.log"
        echo "succeeded 0" >"$states/$name.state"
    done
}

# In a Persistent disk's system, only the self-test is left to do.
if [[ -e $switched ]]; then
    switch_resolvers
    stage self-test "$(<"$states/.sealed-at")"
    exit
fi

# For resume.sh and first-boot.sh.
trap ': >/run/labyard/stopped' EXIT
rm -rf "$states" /run/labyard/released /run/labyard/inventory.json
mkdir -p "$states"
bash /usr/local/lib/labyard/network.sh

stage disk || exit
if has_system; then skip_everything; else install_everything || exit; fi

# The operator closes the network, proves that it is closed, and only then seals the guest.
: >/run/labyard/released
until [[ -e $sealed ]]; do sleep 0.2; done
switch_resolvers
milliseconds >"$states/.sealed-at"
stage self-test
