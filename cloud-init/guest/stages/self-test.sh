#!/bin/bash
# Proves with the network closed that Docker and OpenTofu work, and writes the inventory.
# shellcheck source=SCRIPTDIR/../lib.sh
source /usr/local/lib/labyard/lib.sh

limit=$((60 * time_scale))
# OpenTofu and Docker's client are gone again before collecting their garbage would pay.
export GOGC=off

test_tofu() {
    local provider directory count=0 configurations=('')
    # These very files loaded each provider when they were baked.
    if is_as_baked; then
        timeout "$limit" tofu version
        return
    fi
    # One configuration each, as two versions of a provider cannot share one.
    for provider in "${providers[@]}"; do
        configurations[count++]="it = { source = \"${provider%/*}\", version = \"${provider##*/}\" }"
    done
    for provider in "${configurations[@]}"; do
        directory=$(mktemp -d -p "$scratch")
        printf 'terraform {\n required_providers {\n %s\n }\n}\n' "$provider" >"$directory/main.tf"
        timeout "$limit" tofu -chdir="$directory" init -no-color &&
            timeout "$limit" tofu -chdir="$directory" providers schema -json >/dev/null || return
    done
}

test_docker() {
    local image options=()
    # Docker has made its bridge by now, and these very files joined a container to one and filtered its calls when they were baked.
    if is_as_baked; then options=(--network host --security-opt seccomp=unconfined); fi
    for image in "${images[@]}"; do
        if is_as_baked || docker image inspect -- "$image" >/dev/null; then
            # The agent is static, so it runs in any image, even one without a shell.
            timeout "$limit" docker run --rm "${options[@]}" --volume /usr/local/bin/labyard-agent:/self-test:ro \
                --entrypoint /self-test -- "$image" --help >/dev/null
            return
        fi
    done
}

# The mirror and the proxy have closed too, and a pull would wait for them.
forget_the_sources() {
    local action=reload
    [[ $registry_mirror || $proxy ]] && grep -q -E '"registry-mirrors": \["|"proxies"' /etc/docker/daemon.json || return 0
    sed -i 's/"registry-mirrors": \[".*"\]/"registry-mirrors": []/; /"proxies"/d' /etc/docker/daemon.json
    # Docker reads its proxies only as it starts.
    if [[ $proxy ]]; then action=restart; fi
    if systemctl --quiet is-active docker.service; then systemctl "$action" docker.service; fi
}

scratch=$(mktemp -d -p /run/labyard)
trap 'rm -rf "$scratch"' EXIT

test_tofu &
tofu=$!
forget_the_sources
[[ -S /run/docker.sock ]] || start_docker
status=0
test_docker || status=$?
wait "$tofu" || fail "OpenTofu cannot load its providers without a network"
((status == 0)) || fail "Docker cannot run a container"

# A learner may have removed images, which must not lock them out of their own disk.
absent=refuse
if [[ -e $used ]]; then absent=allow; fi
if is_as_baked; then
    cat "$bake_record/inventory.json"
else
    python3 -I /usr/local/lib/labyard/inventory.py "$tofu_home" "$provider_mirror" "$absent" "${images[@]}"
fi >"$scratch/inventory"
mv "$scratch/inventory" /run/labyard/inventory.json
: >"$used"
sync -f /data
# A baked image has done without D-Bus and udev so far.
if [[ -e /etc/systemd/system/labyard-sockets.target ]]; then systemctl start labyard-sockets.target; fi
