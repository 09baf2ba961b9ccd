#!/bin/bash
# Makes this machine a node of the control plane's cluster, leaving any other. It is run again until it succeeds.
#   worker.sh NAME ADDRESS PLACE CONTROL-PLANE
# shellcheck source=SCRIPTDIR/../../lib.sh
source /usr/local/lib/labyard/lib.sh
# shellcheck source=SCRIPTDIR/node.sh
source /usr/local/lib/labyard/tools/kubernetes/node.sh

name=$1 address=$2 place=$3 control_plane=$4

ask() {
    labyard-on "$control_plane" bash "$here/control-plane.sh" "$@" </dev/null
}

is_ready() {
    answers http://127.0.0.1:10256/healthz && [[ $(kubectl --kubeconfig /etc/kubernetes/kubelet.conf get node "$name" \
        --output 'jsonpath={.status.conditions[?(@.type=="Ready")].status}') == True ]]
}

id=$(ask id "$name") || fail "$control_plane has no cluster yet"
begin_afresh
invitation=$(ask admit "$name" "$place") || fail "the API server on $control_plane does not let this node in"
read -r _ _ endpoint _ token _ authority <<<"$invitation"
umask 077
cat >/run/labyard/kubeadm-join.yaml <<YAML
apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
discovery: {bootstrapToken: {apiServerEndpoint: "$endpoint", token: "$token", caCertHashes: ["$authority"]}}
$(node_registration "$name" "$address")
YAML
umask 022
enable_pod_network "$place"
kubeadm join --config /run/labyard/kubeadm-join.yaml || fail "kubeadm join failed"
# From here on another attempt would not help: what is missing may be what the learner took away.
within 120 is_ready || echo "This node has joined, and is not Ready yet"
ask joined "$name"
finish_with "${id%%$'\n'*}"
