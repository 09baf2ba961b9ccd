#!/bin/bash
# Turns a provisioned guest into an image: replaces cloud-init, cuts what a lab does not need, and removes all identity.
# shellcheck source=SCRIPTDIR/../lib.sh
source /usr/local/lib/labyard/lib.sh

units=/etc/systemd/system

record_the_contents() {
    local held
    contents held
    mkdir -p "$bake_record"
    printf '%s\n' "$held" >"$bake_record/contents"
    cp /run/labyard/inventory.json "$bake_record"
}

replace_cloud_init() {
    touch /etc/cloud/cloud-init.disabled
    cat >$units/labyard-seed.service <<'UNIT'
[Unit]
Description=Labyard settings from the NoCloud disk
ConditionPathExists=!/etc/labyard/token
DefaultDependencies=no
After=systemd-remount-fs.service
Before=labyard-agent.service labyard-provision.service

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/bash /usr/local/lib/labyard/seed.sh
StandardError=journal+console
UNIT
    ln -sf ../labyard-seed.service $units/multi-user.target.wants/
    # A trial, which also tells it which files the image has.
    bash /usr/local/lib/labyard/seed.sh

    # What cloud-init wrote names this guest's MAC address.
    rm -f /etc/netplan/50-cloud-init.yaml
    mkdir -p /etc/systemd/network $units/labyard-provision.service.d
    cat >/etc/systemd/network/10-labyard.network <<'NETWORK'
[Match]
Driver=virtio_net

[Network]
DHCP=ipv4
LinkLocalAddressing=no
IPv6AcceptRA=no

[DHCPv4]
UseMTU=yes
UseDomains=yes
UseHostname=no
NETWORK
    systemctl --quiet --no-reload enable systemd-networkd.service
    # Docker's networks take the MTU that DHCP brings.
    printf '[Unit]\nWants=network-online.target\nAfter=network-online.target\n' >$units/labyard-provision.service.d/baked.conf
}

mask() {
    local unit
    for unit; do ln -sf /dev/null "$units/$unit"; done
}

trim_the_boot() {
    local generator
    # The stages start Docker. containerd has nothing on the data disk and starts no container, so it need not wait.
    rm -f $units/*.wants/docker.* $units/containerd.service.d/labyard.conf
    mkdir -p /etc/containerd $units/systemd-udev-trigger.service.d
    printf 'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n[debug]\nlevel = "warn"\n' >/etc/containerd/config.toml
    # Only disks, the network card and the power button need udev.
    printf '[Service]\nExecStart=\nExecStart=-udevadm trigger --action=add %s\n' \
        "$(printf -- '--subsystem-match=%s ' acpi block input net pci virtio)" >$units/systemd-udev-trigger.service.d/labyard.conf
    # Upkeep of a machine that lives for long, and of hardware that a VM lacks.
    mask {apt-daily,apt-daily-upgrade,dpkg-db-backup,e2scrub_all,fstrim,man-db,motd-news,fwupd-refresh}.timer \
        {unattended-upgrades,e2scrub_reap,ModemManager,multipathd,udisks2,apport,pollinate,ldconfig}.service \
        snapd.{service,socket,seeded.service} systemd-{pstore,random-seed,journal-flush,update-done}.service \
        systemd-{sysusers,hwdb-update,journal-catalog-update,binfmt,network-generator}.service \
        modprobe@{drm,efi_pstore,configfs}.service sys-kernel-{config,debug,tracing}.mount dev-hugepages.mount \
        modprobe@fuse.service sys-fs-fuse-connections.mount {getty,serial-getty}@.service getty-static.service \
        systemd-{networkd-persistent-storage,udev-load-credentials,tmpfiles-setup-dev-early}.service
    [[ -L /etc/resolv.conf ]] || mask systemd-resolved.service
    mkdir -p /etc/systemd/system-generators
    for generator in cloud-init-generator netplan; do ln -sf /dev/null "/etc/systemd/system-generators/$generator"; done
    if [[ -f /boot/grub/grub.cfg ]]; then sed -i -E 's/^(\s*set timeout)=.*/\1=0/' /boot/grub/grub.cfg; fi
}

forget() {
    find /data/docker -mindepth 1 -maxdepth 1 ! -name image ! -name overlay2 -exec rm -rf {} +
    journalctl --relinquish-var
    rm -rf /etc/labyard/{token,machine.sh} /var/lib/labyard/sealed /data/labyard /etc/ssh/ssh_host_* \
        /var/lib/{cloud,containerd,dhcp}/* /var/lib/systemd/{random-seed,credential.secret} /var/lib/dbus/machine-id \
        /var/log/journal /var/tmp/* /root/.{bash_history,docker,terraform.d}
    find /var/log -type f -delete
    # Empty, so that systemd makes a new one. Were it missing, systemd would also enable every unit.
    : >/etc/machine-id
}

systemctl is-system-running --wait >/dev/null || true
systemctl stop docker.socket docker.service containerd.service
record_the_contents
replace_cloud_init
trim_the_boot
forget
# What was deleted takes no room in the image.
sync
fstrim /
