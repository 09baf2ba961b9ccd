# shellcheck shell=bash disable=SC2154
# Keeps the whole machine on a Persistent disk. It is sourced after lib.sh, and runs only in a sealed guest.
#
# Every boot begins in the image, which no learner has touched. The first one copies the provisioned root file system
# to the disk. Each then moves into that copy by a soft reboot, which replaces all but the kernel.

# Present from the start of a move until the system has booted, so the next boot knows that it did not.
unbooted=/data/labyard/unbooted
# Given up when the disk is full, so that the system can still boot.
reserve=/data/labyard/reserve
reserve_megabytes=100
# Units here outrank the learner's, and outlive a soft reboot.
control=/run/systemd/system.control

# Says in the log why not. Such a disk keeps only /root and Docker's data.
can_keep_system() {
    local needed free
    [[ ! -e $used ]] || return 1
    if [[ $(labyard-agent --capabilities 2>/dev/null) != *whole-disk* ]]; then
        echo "The image's agent is too old to keep the whole system on the disk: bake this image again"
        return 1
    fi
    if [[ ! -e /usr/lib/systemd/system/soft-reboot.target ]]; then
        echo "Keeping the whole system on the disk needs systemd 254 or later"
        return 1
    fi
    rm -rf "$system.new"
    needed=$(($(df --output=used --block-size=1M / | tail -n 1) + 5 * reserve_megabytes))
    free=$(free_megabytes /data)
    if ((free < needed)); then
        echo "Keeping the whole system needs $needed MB free on the disk, which has $free MB: raise machine.disk.size"
        return 1
    fi
}

copy_system() {
    local new=$system.new
    echo "Copying the system to the disk"
    cp --archive --one-file-system / "$new"
    # The image has done their work by the time that this system boots, and its partitions may be others next time.
    mkdir -p "$new/etc/cloud"
    touch "$new/etc/cloud/cloud-init.disabled"
    rm -f "$new"/etc/netplan/50-cloud-init.yaml "$new"/etc/systemd/system/{*.wants/labyard-seed.service,labyard-provision.service.d/baked.conf}
    echo '# The root file system, /data and /root are mounted before this file is read.' >"$new/etc/fstab"
    sync -f "$new"
    mv -T "$new" "$system"
}

balance_reserve() {
    local free
    free=$(free_megabytes /data)
    if ((free < reserve_megabytes)); then
        rm -f "$reserve"
    elif ((free > 3 * reserve_megabytes)); then
        fallocate --length "${reserve_megabytes}M" "$reserve"
    fi
}

# This boot's agent, scripts and settings replace those of the last one, or whatever the learner left of them.
refresh_our_files() {
    cp --archive --remove-destination --parents --target-directory "$system" \
        /usr/local/bin/labyard-agent /usr/local/lib/labyard/{*.sh,*.py,stages} /etc/labyard/{token,machine.sh,stages} "$sealed" &&
        { [[ ! -d /usr/local/lib/labyard/tools ]] || cp --archive --parents /usr/local/lib/labyard/tools "$system"; }
}

# Whatever the system does, our two units start in it, and a boot that gets nowhere comes back to the image.
write_units() {
    local unit
    mkdir -p $control/{{multi-user,sysinit}.target.wants,{emergency,systemd-resolved,labyard-{agent,provision}}.service.d}
    cp /etc/systemd/system/labyard-{agent,provision}.service $control
    ln -sf ../labyard-{agent,provision}.service $control/multi-user.target.wants/
    ln -sf ../labyard-watchdog.service $control/sysinit.target.wants/
    cat >$control/labyard-watchdog.service <<UNIT
[Unit]
Description=Return to the image if the disk's system does not boot
DefaultDependencies=no
IgnoreOnIsolate=yes
ConditionPathExists=$unbooted
Conflicts=shutdown.target
FailureAction=reboot-force

[Service]
ExecStart=/bin/sh -c 'sleep $limit; exit 1'
UNIT
    printf '[Unit]\nFailureAction=reboot-force\n[Service]\nExecStartPre=\nExecStart=\nExecStart=/bin/false\n' \
        >$control/emergency.service.d/labyard.conf
    # The stages would only stop it again.
    printf '[Unit]\nConditionPathExists=!%s\n' "$unbooted" >$control/systemd-resolved.service.d/resume.conf
    # Until the boot ends, the terminal goes before the services that are still starting.
    for unit in labyard-{agent,provision}; do
        printf '[Service]\nStartupCPUWeight=2000\n' >"$control/$unit.service.d/resume.conf"
    done
}

# Private mounts, or the soft reboot would unmount them together with their originals.
mount_next_root() {
    local next=/run/nextroot modules
    modules=/usr/lib/modules/$(uname -r)
    mkdir -p $next "$system"/{data,root,dev,proc,run,sys}
    mount --bind --make-private "$system" $next
    mount --bind --make-private /data $next/data
    mount --bind --make-private /data/root $next/root
    # Otherwise `find` and `du` would meet every file twice.
    mount -t tmpfs -o ro,mode=755 hidden "$next$system"
    # The image's tag may by now mean a build with another kernel.
    if [[ ! -e $next$modules/modules.dep ]]; then
        mkdir -p "$next$modules"
        mount --bind --make-private "$modules" "$next$modules"
    fi
}

# The operator knows this failure by its first words, and lets the learner's files be copied out.
give_up() {
    rm -f "$unbooted"
    sync -f /data
    fail "the disk's system does not boot: $1"
}

# Does not return. This stage carries on in the disk's system.
switch_to_system() {
    mkdir -p /data/labyard
    [[ ! -e $unbooted ]] || give_up "its last boot never finished"
    balance_reserve
    refresh_our_files || give_up "the agent cannot be written to it"
    timeout "$limit" chroot "$system" /bin/bash -c '[[ -e /etc/os-release ]] && /usr/lib/systemd/systemd --version' &>/dev/null ||
        give_up "its bash, systemd or /etc/os-release is missing or broken"
    write_units
    mount_next_root
    : >"$unbooted"
    sync -f /data
    # Docker may start with that system, and leaves its socket behind when it stops in this one.
    : >/run/labyard/docker-allowed
    rm -f /run/docker.sock
    : >"$switched"
    echo "Moving into the disk's system"
    # On a resume it still waits for its later stages, and would answer a polite signal with a traceback on the console.
    systemctl kill --signal=KILL cloud-init-main.service 2>/dev/null || true
    systemctl start --no-block --job-mode=replace-irreversibly soft-reboot.target
    exec sleep infinity
}

finish_switch() {
    # Its unit is active long before that, and also between crashes.
    until [[ /proc/$(systemctl show --value --property=MainPID labyard-agent.service)/exe -ef /usr/local/bin/labyard-agent ]]; do
        sleep 0.5
    done
    rm -f "$unbooted"
    systemctl stop labyard-watchdog.service
    systemctl reset-failed cloud-init-main.service 2>/dev/null || true
    sync -f /data
}
