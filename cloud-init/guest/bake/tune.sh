#!/bin/bash
# Cuts from a baked image's boot what a lab does not need.
set -euo pipefail

units=/etc/systemd/system

mask() {
    local unit
    for unit; do ln -sf /dev/null "$units/$unit"; done
}

# drop_in UNIT TEXT [NAME]
drop_in() {
    mkdir -p "$units/$1.d"
    printf '%b\n' "$2" >"$units/$1.d/${3:-baked}.conf"
}

speed_up_docker() {
    local go='GOGC=1000 GOMEMLIMIT=256MiB'
    # The stages start Docker. containerd has nothing on the data disk and starts no container, so it need not wait.
    rm -f $units/*.wants/docker.* $units/containerd.service.d/labyard.conf
    mkdir -p /etc/containerd
    printf 'version = 2\ndisabled_plugins = [%s]\n[debug]\nlevel = "warn"\n' "$(printf '"io.containerd.%s", ' grpc.v1.cri \
        snapshotter.v1.{aufs,blockfile,btrfs,devmapper,zfs} nri.v1.nri tracing.processor.v1.otlp internal.v1.{tracing,restart})" \
        >/etc/containerd/config.toml
    # Go collects garbage many times over while these start, and again in the programs that they run for each container.
    drop_in containerd.service "[Service]\nExecStartPre=\nEnvironment=$go"
    drop_in docker.service "[Service]\nEnvironment=$go"
    # One process loads them all, where the kernel would start one for each.
    printf '%s\n' overlay br_netfilter nft_{compat,chain_nat} xt_{addrtype,conntrack,MASQUERADE} xfrm_user \
        nf_conntrack_netlink >/etc/modules-load.d/labyard-docker.conf
}

# udev, which would load the card's driver, starts later.
load_network_modules() {
    printf '%s\n' virtio_net veth sch_ingress cls_u32 act_mirred >/etc/modules-load.d/labyard.conf
}

trim_udev() {
    local rules
    # Only disks, the network card and the power button need it.
    drop_in systemd-udev-trigger.service \
        "[Service]\nExecStart=\nExecStart=-udevadm trigger --action=add $(printf -- '--subsystem-match=%s ' block input net virtio)"
    for rules in 60-{autosuspend,evdev,fido-id,persistent-input,sensor} 70-{joystick,mouse,touchpad,uaccess} 71-seat \
        73-{seat-late,special-net-names} 75-net-description 80-net-setup-link 90-iocost; do
        ln -sf /dev/null "/etc/udev/rules.d/$rules.rules"
    done
}

trim_systemd() {
    local generator unit
    # Compiling these filters costs more than starting the services, and shields nothing from a learner who is root.
    for unit in systemd-{journald,udevd,networkd,resolved,logind}.service; do
        drop_in "$unit" "[Service]$(printf '\\n%s=' SystemCall{Filter,Architectures} RestrictAddressFamilies IPAddressDeny DeviceAllow
            printf '\\n%s=no' MemoryDenyWriteExecute LockPersonality Restrict{Namespaces,Realtime,SUIDSGID} Private{Mounts,Tmp} \
                Protect{Clock,ControlGroups,Home,Hostname,KernelLogs,KernelModules,System})"
    done
    # The image has its agent. Until the boot ends, a learner's commands go before the services that are still starting.
    drop_in labyard-agent.service '[Service]\nExecStartPre=\nStartupCPUWeight=2000'
    drop_in system.slice '[Slice]\nStartupCPUWeight=1000'
    mkdir -p /etc/systemd/{system,journald}.conf.d /etc/tmpfiles.d
    # On a busy node, a device or a service that is only slow would end the boot at an emergency prompt.
    printf '[Manager]\nLogLevel=notice\nDefaultDeviceTimeoutSec=30min\nDefaultTimeoutStartSec=30min\n' >/etc/systemd/system.conf.d/labyard.conf
    printf '[Journal]\nReadKMsg=no\n' >/etc/systemd/journald.conf.d/labyard.conf
    # Upkeep of a machine that lives for long, and of hardware that a VM lacks.
    mask {apt-daily,apt-daily-upgrade,dpkg-db-backup,e2scrub_all,fstrim,man-db,motd-news,fwupd-refresh}.timer \
        {unattended-upgrades,e2scrub_reap,ModemManager,multipathd,udisks2,apport,pollinate,ldconfig}.service \
        snapd.{service,socket,seeded.service} systemd-{pstore,random-seed,journal-flush,update-done}.service \
        systemd-{sysusers,hwdb-update,journal-catalog-update,binfmt,network-generator}.service \
        modprobe@{drm,efi_pstore,configfs}.service sys-kernel-{config,debug,tracing}.mount dev-hugepages.mount \
        modprobe@fuse.service sys-fs-fuse-connections.mount {getty,serial-getty}@.service getty-static.service \
        systemd-{networkd-persistent-storage,udev-load-credentials,tmpfiles-setup-dev-early}.service \
        systemd-{creds,initctl,sysext}.socket systemd-ask-password-{console,wall}.path
    # One forbids logins during the boot, and the other allows them again.
    ln -sf /dev/null /etc/tmpfiles.d/systemd-nologin.conf
    mask systemd-user-sessions.service
    [[ -L /etc/resolv.conf ]] || mask systemd-resolved.service
    # It is stopped at the seal, so the seed starts it only for a machine that has something to download.
    rm -f $units/*.wants/systemd-resolved.service
    mkdir -p /etc/systemd/system-generators
    for generator in cloud-init-generator netplan; do ln -sf /dev/null "/etc/systemd/system-generators/$generator"; done
    if [[ -f /boot/grub/grub.cfg ]]; then sed -i -E 's/^(\s*set timeout)=.*/\1=0/' /boot/grub/grub.cfg; fi
}

# Each unit costs several processes, whatever it does.
merge_early_units() {
    # The kernel stays the same, so its static devices can be listed now, and made along with the other temporary files.
    kmod static-nodes --format=tmpfiles --output=/etc/tmpfiles.d/static-nodes.conf
    drop_in systemd-tmpfiles-setup.service '[Service]\nExecStart=\nExecStart=systemd-tmpfiles --create --remove --boot'
    # /run/lock is then a folder in /run.
    mask kmod-static-nodes.service systemd-tmpfiles-setup-dev.service run-lock.mount
}

# Docker and OpenTofu are a few large programs, which would otherwise be paged in from the compressed disk 128 kB at a time.
read_further_ahead() {
    echo 'w /sys/block/vda/queue/read_ahead_kb - - - - 1024' >/etc/tmpfiles.d/labyard.conf
}

# The stages need no udev, D-Bus or logind. Those serve the learner and the power button, which matters once there is work to lose.
put_off_services() {
    local sockets=({dbus,systemd-udevd-{control,kernel}}.socket)
    local devices=(systemd-{udevd,udev-trigger}.service dev-mqueue.mount) logins=({dbus,systemd-logind}.service)
    mkdir -p $units/{sockets,sysinit}.target.wants
    mask "${sockets[@]/#/sockets.target.wants/}" "${devices[@]/#/sysinit.target.wants/}" "${logins[@]/#/multi-user.target.wants/}"
    # The self-test ends by starting this, so that an early caller waits for its service instead of failing.
    printf '[Unit]\nWants=%s\n' "${sockets[*]}" >$units/labyard-sockets.target
    # Which makes systemd order the next unit after the stages' end, whether they succeed or fail.
    drop_in labyard-provision.service '[Service]\nType=oneshot' late
    cat >$units/labyard-late.service <<UNIT
[Unit]
Description=Services that wait for Labyard's stages
After=labyard-provision.service

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=-systemctl start --no-block ${sockets[*]} ${devices[*]} ${logins[*]} modprobe@button.service modprobe@evdev.service
UNIT
    ln -sf ../labyard-late.service $units/multi-user.target.wants/

    # A read-only /sys tells it not to wait for udev. ProtectProc would mount a writable one.
    drop_in systemd-networkd.service '[Service]\nReadOnlyPaths=/sys\nProtectProc=default' late
    # Nor may the boot wait for udev to find /boot or the EFI partition.
    awk '$1 ~ /^(\/dev\/|[A-Z]+=)/ && $2 != "/" && $4 !~ /nofail/ { $4 = $4 ",nofail,x-systemd.device-timeout=0" } 1' \
        /etc/fstab >/etc/fstab.new
    mv /etc/fstab.new /etc/fstab
}

if command -v dockerd >/dev/null; then speed_up_docker; fi
load_network_modules
trim_udev
trim_systemd
merge_early_units
read_further_ahead
put_off_services
