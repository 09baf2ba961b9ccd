#!/bin/bash
# Moves into a Persistent disk's system, proves with the network closed that each tool works, and writes the inventory.
# shellcheck source=SCRIPTDIR/../lib.sh
source /usr/local/lib/labyard/lib.sh
if [[ $whole_disk ]]; then
    # shellcheck source=SCRIPTDIR/../system.sh
    source /usr/local/lib/labyard/system.sh
fi

limit=$((60 * time_scale))
# In a Persistent disk's system, from its first self-test.
kept_inventory=/var/lib/labyard/inventory.json
# OpenTofu and Docker's client are gone again before collecting their garbage would pay.
export GOGC=off

# installed NAME VERSION: adds a line to the inventory.
installed() {
    echo "$1 $2" >>"$scratch/installed"
}

start_test() {
    # shellcheck source=/dev/null
    (source "$1") &>"$scratch/${#tests[@]}.log" &
    tests+=($!)
}

# The tools are tested side by side. A failure's log comes last, so that its last line is the stage's cause.
test_tools() {
    local index tests=() failed=()
    for_each_tool self-test start_test
    for index in "${!tests[@]}"; do
        if wait "${tests[index]}"; then cat "$scratch/$index.log"; else failed+=("$scratch/$index.log"); fi
    done
    ((${#failed[@]} == 0)) || { cat "${failed[@]}" && exit 1; }
}

take_inventory() {
    # A learner may have removed images, which must not lock them out of their own disk.
    local absent=refuse
    if [[ -e $used ]]; then absent=allow; fi
    if is_as_baked; then
        cat "$bake_record/inventory.json"
    else
        TOOLS=${tools[*]} INSTALLED=$scratch/installed \
            python3 -I /usr/local/lib/labyard/inventory.py "$tofu_home" "$provider_mirror" "$absent" "${images[@]}"
    fi
}

mount_home() {
    mkdir -p /data/root
    # After a first boot that was cut short, the install script has run again in the image's /root.
    if [[ $install_script && ! -e $used ]] && ! has_system; then cp -aT /root /data/root; fi
    mount --bind /data/root /root
}

try_to_resume() {
    # shellcheck source=/dev/null
    (source "$1") || echo "A tool did not start, which is left to the learner: $1"
}

if [[ ! -e $switched ]]; then
    if [[ $data_disk ]] && ! mountpoint -q /root; then mount_home; fi
    if ! has_system; then
        for_each_tool sealed
        if [[ $whole_disk ]] && can_keep_system; then
            copy_system
        elif [[ $whole_disk && $install_script && ! -e $used ]]; then
            fail "an install script needs a disk that keeps the whole system, and the line above says why this one cannot"
        fi
    fi
    if has_system; then switch_to_system; fi
else
    finish_switch
fi

scratch=$(mktemp -d -p /run/labyard)
trap 'rm -rf "$scratch"' EXIT
if [[ -e $switched && -s $kept_inventory ]]; then
    # The system is the learner's, who may have changed or removed any tool.
    for_each_tool resume try_to_resume
    inventory=$(<"$kept_inventory")
else
    test_tools
    inventory=$(take_inventory)
    if [[ -e $switched ]]; then
        inventory="{\"wholeDisk\": true, ${inventory#\{}"
        echo "$inventory" >"$kept_inventory"
    fi
    : >"$used"
    sync -f /data
fi
echo "$inventory" >"$scratch/inventory"
mv "$scratch/inventory" /run/labyard/inventory.json
# A baked image has done without D-Bus and udev so far.
if [[ -e /etc/systemd/system/labyard-sockets.target ]]; then systemctl start labyard-sockets.target || true; fi
