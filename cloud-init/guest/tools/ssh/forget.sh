# shellcheck shell=bash disable=SC2154
# The stage starts it again, once the new guest has keys of its own.
systemctl disable --now ssh.service
rm -f /root/.ssh/{id_ed25519,id_ed25519.pub,authorized_keys} /etc/ssh/ssh_known_hosts
