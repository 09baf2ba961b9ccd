# shellcheck shell=bash disable=SC2154
# Brings a sealed machine up as a node, at every boot. It is sourced after lib.sh.
# shellcheck source=SCRIPTDIR/common.sh
source /usr/local/lib/labyard/tools/kubernetes/common.sh

# kubeadm would write the proxy into the pods, and it has closed.
unset http_proxy https_proxy no_proxy

# add_rule TABLE CHAIN RULE...
add_rule() {
    iptables --wait --table "$1" --check "${@:2}" 2>/dev/null || iptables --wait --table "$1" --append "${@:2}"
}

# Once for each boot. After that the firewall and the kubelet are the learner's.
connect() {
    if [[ -e $connected ]]; then return; fi
    modprobe --all overlay br_netfilter || true
    sysctl --quiet --write net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1 || return
    # Docker makes it the policy to drop. And outside the cluster, a pod has its node's address.
    add_rule filter FORWARD --source "$pod_range" --jump ACCEPT &&
        add_rule filter FORWARD --destination "$pod_range" --jump ACCEPT &&
        add_rule nat POSTROUTING --source "$pod_range" ! --destination "$pod_range" --jump MASQUERADE || return
    # The kubelet and runc have systemd make their cgroups, and a baked image puts off D-Bus.
    systemctl start dbus.service || true
    : >"$connected"
    if systemctl --quiet is-enabled kubelet.service; then systemctl start --no-block kubelet.service; fi
}

# resume_control_plane: a check that runs right after Ready should find the API server, unless the learner has broken it.
resume_control_plane() {
    systemctl start --no-block labyard-volumes.service
    systemctl --quiet is-enabled kubelet.service || return 0
    within 60 answers https://127.0.0.1:6443/readyz || echo "The API server does not answer, which is left to the learner"
}

# A machine without a private network. The guest's own address can change with the operator's settings, and this cannot.
start_alone() {
    local address=198.18.1.1
    ip address replace $address/32 dev lo
    if [[ -e $cluster_id ]]; then
        connect || echo "The pod network could not be set up"
        resume_control_plane
    else
        connect || fail "the pod network cannot be set up: the kernel needs the modules br_netfilter and nf_tables"
        bash "$here/control-plane.sh" init controlplane $address
    fi
}
