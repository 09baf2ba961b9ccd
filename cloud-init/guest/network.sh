#!/bin/bash
# Gives the guest's network to the learner, and keeps the grading port out of their way.
#
# The network card moves to a network namespace in which there is nothing but the agent's socket. In its place the
# learner gets a veth with the card's name and hardware address, and every packet is passed between the two, except
# those for the grading port. So port 8080, the firewall and the link are all the learner's to change.
set -euo pipefail

# Under /dev, because a soft reboot keeps what is mounted there.
namespace=/dev/.labyard-net
outcome=/run/labyard/network

# The agent's unit and the stages' both start with this, and the second must wait for the first.
mkdir -p /run/labyard /run/systemd/network
exec 9>/run/labyard/network.lock
flock 9
[[ ! -e $outcome ]] || exit 0

wait_for_default_route() {
    until [[ $(ip -4 route show default) =~ via\ ([0-9.]+)\ dev\ ([^[:space:]]+) ]]; do sleep 0.1; done
    gateway=${BASH_REMATCH[1]} card=${BASH_REMATCH[2]}
}

wait_for_default_route
# UseDomains sends the cluster's names to its resolver, although they end in .local.
cat >/run/systemd/network/05-labyard.network <<NETWORK
[Match]
Name=$card
Kind=veth

[Network]
DHCP=ipv4
IPv6AcceptRA=no

[DHCPv4]
UseMTU=yes
UseDomains=yes
UseHostname=no
NETWORK
if ! { command -v tc && modprobe --all veth sch_ingress cls_u32 act_mirred && systemctl reload systemd-networkd.service; } >/dev/null; then
    echo "Labyard: this image lacks tc, its kernel modules or systemd-networkd, so the agent shares the learner's network" >&2
    echo shared >"$outcome"
    exit
fi

read -r _ _ address _ < <(ip -4 -brief address show dev "$card")
mac=$(<"/sys/class/net/$card/address") mtu=$(<"/sys/class/net/$card/mtu")
: >"$namespace"
unshare --net="$namespace" true
ip link set dev "$card" netns "$namespace" name card
nsenter --net="$namespace" ip -batch - <<IP
link add learner mtu $mtu type veth peer name stand-in mtu $mtu address $mac
link set dev learner up
link set dev card up
address add $address dev card
route add default via $gateway dev card
IP
# Both sides have the one address, so both need to hear ARP.
nsenter --net="$namespace" tc -batch - <<TC
qdisc add dev card ingress
filter add dev card ingress prio 1 protocol ip u32 match ip protocol 6 0xff match ip dport 8080 0xffff flowid 1:1
filter add dev card ingress prio 2 protocol arp u32 match u32 0 0 action mirred egress mirror dev learner
filter add dev card ingress prio 3 protocol all u32 match u32 0 0 action mirred egress redirect dev learner
qdisc add dev learner ingress
filter add dev learner ingress prio 1 protocol all u32 match u32 0 0 action mirred egress redirect dev card
TC
nsenter --net="$namespace" ip link set dev stand-in netns 1 name "$card"
wait_for_default_route
echo separate >"$outcome"
