#!/bin/bash
# Turns a provisioned guest into an image: replaces cloud-init and removes all identity.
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
After=network-online.target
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
    mkdir -p /etc/systemd/network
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
    mkdir -p $units/labyard-provision.service.d
    printf '[Unit]\nWants=network-online.target\nAfter=network-online.target\n' >$units/labyard-provision.service.d/baked.conf
}

forget() {
    journalctl --relinquish-var
    rm -rf /etc/labyard/{token,machine.sh} /var/lib/labyard/sealed /data/labyard /etc/ssh/ssh_host_* \
        /var/lib/{cloud,dhcp}/* /var/lib/systemd/{random-seed,credential.secret} /var/lib/dbus/machine-id \
        /var/log/journal /var/tmp/* /root/.bash_history
    find /var/log -type f -delete
    # Empty, so that systemd makes a new one. Were it missing, systemd would also enable every unit.
    : >/etc/machine-id
}

systemctl is-system-running --wait >/dev/null || true
for_each_tool forget
record_the_contents
replace_cloud_init
forget
# What was deleted takes no room in the image.
sync
fstrim /
