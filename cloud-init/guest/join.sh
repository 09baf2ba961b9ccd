#!/bin/bash
# Joins this guest to the other machines of its session. The agent runs it at every join:
#   join.sh PORT VNI GENERATION NAME MACHINE...     where each MACHINE is "NAME ADDRESS AGENT_ADDRESS ENDPOINT"
#
# Two VXLAN devices share the one UDP port. One carries the learner's lab0, and the other is the agents' own. Both lie
# beside the network card, out of the learner's reach. Every join makes them again, and leaves lab0 as it is.
# The one-machine cluster's sandboxes run this too, and have no other of these scripts.
set -euo pipefail
export LC_ALL=C

port=$1 vni=$2 generation=$3 own_name=$4
machines=("${@:5}")
network=$(</run/labyard/network)
switched=/run/labyard/switched
# The agent knows this status.
lacks_vxlan=3

# beside_card COMMAND...
beside_card() {
    if [[ $network == shared ]]; then "$@"; else nsenter --net=/dev/.labyard-net "$@"; fi
}

has_device() {
    beside_card ip link show dev "$1" &>/dev/null
}

# mac_of ADDRESS
mac_of() {
    # shellcheck disable=SC2086
    printf '02:4c:%02x:%02x:%02x:%02x' ${1//./ }
}

# make_tunnel DEVICE VNI COLUMN: the column of a MACHINE that has the addresses on this device.
make_tunnel() {
    local error machine fields
    # A node remembers where each UDP flow went, even if that pod is gone. New source ports make new flows.
    local first=$((20000 + generation % 512 * 16))
    if has_device "$1"; then beside_card ip link delete dev "$1"; fi
    # Packets come from a peer's pod and must go to its Service, so nothing is learnt. NAT can spoil an outer checksum.
    if ! error=$(beside_card ip link add name "$1" mtu "$mtu" type vxlan id "$2" dstport "$port" \
        srcport $first $((first + 16)) nolearning noudpcsum 2>&1); then
        echo "$error" >&2
        [[ $error == *'Unknown device type'* || $error == *'not supported'* ]] || exit 1
        echo "the kernel $(uname -r) has no vxlan module: use an image that has one" >&2
        exit $lacks_vxlan
    fi
    # A node's card cannot be relied on to finish a checksum inside a tunnel that it knows nothing of.
    beside_card ethtool --offload "$1" tx off &>/dev/null || true
    for machine in "${machines[@]}"; do
        read -ra fields <<<"$machine"
        if [[ ${fields[0]} == "$own_name" ]]; then continue; fi
        echo "fdb append 00:00:00:00:00:00 dev $1 dst ${fields[3]}"
        echo "fdb append $(mac_of "${fields[$3]}") dev $1 dst ${fields[3]}"
    done | beside_card bridge -batch -
}

# lab0 is one end of a veth, and every frame is passed between its other end and the tunnel.
connect_by_veth() {
    if has_device labyard-wire; then
        beside_card tc qdisc delete dev labyard-wire ingress 2>/dev/null || true
    else
        beside_card ip link add name labyard-wire mtu "$mtu" type veth \
            peer name lab0 mtu "$mtu" address "$(mac_of "$address")" netns $$
        set_up_lab0
    fi
    beside_card tc -batch - <<TC
qdisc add dev labyard-wire ingress
filter add dev labyard-wire ingress protocol all u32 match u32 0 0 action mirred egress redirect dev labyard-tunnel
qdisc add dev labyard-tunnel ingress
filter add dev labyard-tunnel ingress protocol all u32 match u32 0 0 action mirred egress redirect dev labyard-wire
TC
    # Or the learner would see IPv6 neighbours that are no machine.
    printf 'link set dev %s addrgenmode none\n' labyard-{wire,tunnel} | beside_card ip -force -batch - 2>/dev/null || true
    printf 'link set dev %s up\n' lo labyard-{wire,tunnel} | beside_card ip -batch -
}

# An image whose network is shared may have no tc.
connect_by_bridge() {
    if ! has_device lab0; then
        ip link add name lab0 mtu "$mtu" address "$(mac_of "$address")" type bridge
        set_up_lab0
    fi
    ip link set dev labyard-tunnel master lab0 up
}

set_up_lab0() {
    local clamp=(FORWARD --out-interface lab0 --protocol tcp --tcp-flags 'SYN,RST' SYN --jump TCPMSS --clamp-mss-to-pmtu)
    ip address add "$address/24" broadcast + dev lab0
    ip link set dev lab0 up
    # Containers have the card's MTU, which is too large for lab0. A machine without iptables has no containers.
    if command -v iptables >/dev/null && ! iptables --wait --table mangle --check "${clamp[@]}" 2>/dev/null; then
        iptables --wait --table mangle --append "${clamp[@]}" || echo "Containers are left to find lab0's MTU themselves"
    fi
}

# Once for each boot, or for a Persistent disk's system. After that the names are the learner's to change.
set_names() {
    local machine name address hosts lines='' record=/run/labyard/named
    if [[ -e $switched ]]; then record=/var/lib/labyard/named; fi
    for machine in "${machines[@]}"; do
        read -r name address _ <<<"$machine"
        lines+="$address $name # labyard"$'\n'
    done
    if [[ -e $record && $(<"$record") == "$lines$own_name" ]]; then
        # That system was entered under the image's host name.
        [[ -e /run/labyard/named ]] || { hostname --file /etc/hostname && : >/run/labyard/named; }
        return
    fi
    # cloud-init gives the machine's own name a loopback address.
    hosts=$(sed -E -e '/ # labyard$/d' -e "/^127\.0\.1\.1\s(.*\s)?$own_name(\s|\$)/d" /etc/hosts)
    hostname "$own_name" && printf '%s\n%s' "$hosts" "$lines" >/etc/hosts && echo "$own_name" >/etc/hostname &&
        : >/run/labyard/named && echo "$lines$own_name" >"$record"
}

install_on() {
    local program=/usr/local/bin/labyard-on
    if [[ -s $program && -x $program ]]; then return; fi
    printf '#!/bin/sh\nexec /usr/local/bin/labyard-agent --on -- "$@"\n' >$program && chmod 755 $program &&
        { [[ -e /usr/local/bin/on ]] || ln -sf labyard-on /usr/local/bin/on; }
}

for machine in "${machines[@]}"; do
    if [[ $machine == "$own_name "* ]]; then read -r _ address agent_address _ <<<"$machine"; fi
done
if [[ ! $(beside_card ip -4 route show default) =~ \ dev\ ([^[:space:]]+) ]]; then
    echo "the guest has no default route" >&2
    exit 1
fi
[[ $(beside_card ip link show dev "${BASH_REMATCH[1]}") =~ \ mtu\ ([0-9]+) ]]
mtu=$((BASH_REMATCH[1] - 50))

modprobe vxlan 2>/dev/null || true
if [[ $network != shared && $(beside_card tc qdisc show dev card) == *ingress* ]] && ! has_device labyard-agents; then
    # Like the grading port, this one is not passed on to the learner.
    beside_card tc filter add dev card ingress prio 1 protocol ip u32 \
        match ip protocol 17 0xff match ip dport "$port" 0xffff flowid 1:1
fi
make_tunnel labyard-tunnel "$vni" 1
make_tunnel labyard-agents $((vni ^ 1)) 2
if [[ $network == shared ]]; then connect_by_bridge; else connect_by_veth; fi
beside_card ip -batch - <<IP
link set dev labyard-agents address $(mac_of "$agent_address") up
address add $agent_address/24 dev labyard-agents
IP
# A learner who has filled the disk must still get their machine back.
set_names || echo "The host name or /etc/hosts could not be written"
install_on || echo "labyard-on could not be installed"
echo "Joined as $own_name, $address, with an MTU of $mtu"
