#!/bin/bash
# A sandbox's first process. It provisions in the background, as cloud-init would, and becomes the agent.
set -euo pipefail

# stage NAME COMMAND... records its outcome where the agent looks for it.
stage() {
    local file=/run/labyard/stages/$1 started=${EPOCHREALTIME/./} status millis
    shift
    record "$file" running
    "$@" &>"$file.log" &
    wait $! && status=0 || status=$?
    millis=$(((${EPOCHREALTIME/./} - started) / 1000))
    if ((status == 0)); then
        record "$file" "succeeded $millis"
    else
        record "$file" "failed $millis $(tail -n 1 "$file.log")"
        exit 1
    fi
}

record() {
    echo "$2" >"$1.new"
    mv "$1.new" "$1.state"
}

self_test() {
    mkdir /tmp/self-test
    cd /tmp/self-test
    printf 'resource "local_file" "test" {\n  filename = "out"\n  content = "ok"\n}\n' >main.tf
    HOME=$PWD tofu init -no-color
    HOME=$PWD tofu apply -no-color -auto-approve
    [[ $(<out) == ok ]]
    local os
    os=$(sed -n 's/^PRETTY_NAME="\(.*\)"$/\1/p' /etc/os-release)
    HOME=$PWD tofu version -json | jq --arg os "sandbox on $os" --rawfile substitutes /etc/labyard/substitutes '{
        os: $os,
        wholeDisk: true,
        openTofu: .terraform_version,
        providers: [.provider_selections | to_entries[] | {source: (.key | sub("^[^/]*/"; "")), version: .value}],
        substitutes: ($substitutes | split("\n"))
    }' >/run/labyard/inventory.json
    rm -rf /tmp/self-test
}

provision() {
    stage disk mkdir -p /data/labyard
    stage docker echo 'A sandbox has no Docker'
    stage opentofu tofu version
    stage providers find /opt/labyard/providers -type f
    stage images echo 'A sandbox has no images'
    touch /run/labyard/released
    until [[ -e /var/lib/labyard/sealed ]]; do sleep 0.1; done
    stage self-test self_test
}

if [[ -e /etc/labyard/card.sh ]]; then
    bash /etc/labyard/card.sh </dev/null
    echo separate >/run/labyard/network
    # Where a real guest has them.
    mkdir -p /usr/local/{bin,lib/labyard}
    ln -sf /etc/labyard/join.sh /usr/local/lib/labyard/
    ln -sf /opt/labyard/labyard-agent /usr/local/bin/
fi
provision </dev/null &
exec /opt/labyard/labyard-agent --listen-fd 3 3<&0 </dev/null
