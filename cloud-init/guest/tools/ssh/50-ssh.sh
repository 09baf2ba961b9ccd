#!/bin/bash
# Starts an SSH server. Its key is made here, so that no two sessions share one.
# shellcheck source=SCRIPTDIR/../../lib.sh
source /usr/local/lib/labyard/lib.sh

# A sealed guest has only been rebooted, and what the learner changed stays changed.
if [[ -e $sealed ]]; then exit; fi

host_key=/etc/ssh/ssh_host_ed25519_key
[[ -e $host_key ]] || ssh-keygen -q -t ed25519 -N '' -f "$host_key"
echo "localhost,127.0.0.1,::1,$HOSTNAME $(<"$host_key.pub")" >/etc/ssh/ssh_known_hosts
# Ubuntu's service requires the socket, which is masked.
rm -f /etc/systemd/system/ssh.service.requires/ssh.socket
systemctl --no-reload unmask ssh.service
systemctl enable --now ssh.service
