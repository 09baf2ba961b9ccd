# shellcheck shell=bash
# Only now is /root sure to be the data disk's.
if [[ ! -e /root/.ssh/id_ed25519 ]]; then
    install -d -m 700 /root/.ssh
    ssh-keygen -q -t ed25519 -N '' -f /root/.ssh/id_ed25519
    cat /root/.ssh/id_ed25519.pub >>/root/.ssh/authorized_keys
fi
