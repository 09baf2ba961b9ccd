#!/bin/bash
# Boots a guest on the test's node: node.sh DISK NUMBER POD. Its Service is 10.96.0.NUMBER, and its pod 10.244.POD.2.
# The guest runs the real network.sh and run-agent.sh. It can write to nothing but DISK, and has its own host name.
set -euo pipefail
disk=$1 service=10.96.0.$2 pod=$3 namespace=$(mktemp -p "$1")

unshare --net="$namespace" true
ip link delete dev "pod$pod" 2>/dev/null || true
ip link add name "pod$pod" mtu 1400 type veth peer name eth0 mtu 1400 address 02:00:00:00:00:02 netns "$namespace"
ip address add "10.244.$pod.1/24" dev "pod$pod"
ip link set dev "pod$pod" up
# Like a kube-proxy that forgets to, this leaves the flows to an earlier pod as they are.
for chain in PREROUTING OUTPUT; do
    iptables --wait -t nat -I $chain -d "$service" -j DNAT --to-destination "10.244.$pod.2"
done

mkdir -p "$disk"/{root,sys/class/net/eth0,local/{s,}bin}
echo 1400 >"$disk/sys/class/net/eth0/mtu"
echo 02:00:00:00:00:02 >"$disk/sys/class/net/eth0/address"
ln -sf /usr/bin/true "$disk/local/sbin/systemctl"
[[ -e $disk/local/sbin/modprobe ]] || ln -s /usr/bin/true "$disk/local/sbin/modprobe"
install /dev/stdin "$disk/local/sbin/systemd-socket-activate" <<'PYTHON'
#!/usr/bin/python3
import os, socket, sys
listener = socket.create_server(("0.0.0.0", 8080))
os.set_inheritable(listener.fileno(), True)
os.execvp(sys.argv[2], sys.argv[2:])
PYTHON

init() {
    ip link set dev lo up
    lease() { ip link set dev eth0 up && ip address add "10.244.$1.2/24" dev eth0 && ip route add default via "10.244.$1.1"; }
    lease "$1"
    bash /usr/local/lib/labyard/network.sh &
    until [[ -e /run/labyard/network ]]; do
        if [[ $(ip -d link show dev eth0 2>&1) == *'state DOWN'* && -e /dev/.labyard-net ]]; then lease "$1"; fi
        sleep 0.02
    done 2>/dev/null
    while :; do bash /usr/local/lib/labyard/run-agent.sh || sleep 0.1; done
}

exec nsenter --net="$namespace" bwrap --unshare-pid --as-pid-1 --unshare-uts --hostname vm --die-with-parent --cap-add ALL \
    --ro-bind /usr /usr --symlink usr/bin /bin --symlink usr/sbin /sbin --symlink usr/lib /lib --symlink usr/lib64 /lib64 \
    --bind "$disk/local" /usr/local --ro-bind "$AGENT" /usr/local/bin/labyard-agent \
    --bind "$disk/etc" /etc --ro-bind /etc/alternatives /etc/alternatives --bind "$disk/var" /var --bind "$disk/root" /root \
    --bind "$disk/run" /run --bind "$disk/sys" /sys --dev /dev --proc /proc --tmpfs /tmp \
    --clearenv --setenv PATH /usr/local/sbin:/usr/sbin:/usr/bin bash -c "$(declare -f init); init $pod"
