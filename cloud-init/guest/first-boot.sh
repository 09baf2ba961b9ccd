#!/bin/bash
# Prepares a stock image once. From then on systemd starts the agent and the stages at every boot.
set -euo pipefail

# The stages decide when Docker may start, not its package or the boot.
for unit in docker.service docker.socket containerd.service; do
    mkdir -p "/etc/systemd/system/$unit.d"
    printf '[Unit]\nConditionPathExists=/run/labyard/docker-allowed\n' >"/etc/systemd/system/$unit.d/labyard.conf"
done

# These would hold dpkg's lock, or change the machine under a learner.
systemctl mask --now --no-block --no-reload apt-daily.timer apt-daily-upgrade.timer || true

# This would offer SSH on a virtual socket.
mkdir -p /etc/systemd/system-generators
ln -sf /dev/null /etc/systemd/system-generators/systemd-ssh-generator

# LLMNR and multicast DNS listen on the network.
mkdir -p /etc/systemd/resolved.conf.d
printf '[Resolve]\nLLMNR=no\nMulticastDNS=no\n' >/etc/systemd/resolved.conf.d/labyard.conf
if systemctl --quiet is-active systemd-resolved.service; then
    systemctl restart systemd-resolved.service
fi

# resume.sh may have run the stages already, and a failed stage is final for its boot.
start=(--now --no-block)
if [[ -e /run/labyard/stopped ]]; then start=(); fi
systemctl enable "${start[@]}" labyard-agent.service labyard-provision.service
