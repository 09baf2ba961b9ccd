#!/bin/bash
# The control plane's part in making the cluster. A worker runs all but the first there, through labyard-on.
#   control-plane.sh init NAME ADDRESS
#   control-plane.sh id NAME               prints the cluster's id, and "known" if that node has joined before
#   control-plane.sh admit NAME PLACE      prints what the node needs to join
#   control-plane.sh joined NAME
# shellcheck source=SCRIPTDIR/../../lib.sh
source /usr/local/lib/labyard/lib.sh
# shellcheck source=SCRIPTDIR/node.sh
source /usr/local/lib/labyard/tools/kubernetes/node.sh
# shellcheck source=SCRIPTDIR/add-ons.sh
source $here/add-ons.sh

export KUBECONFIG=/etc/kubernetes/admin.conf
work=/run/labyard/kubeadm
least_megabytes=1400

# A control plane that is only slow must not be restarted for it, or give up its leases.
patch_pod() {
    local probe probes=''
    if ((time_scale > 1)); then
        for probe in "${@:2}"; do
            probes+=", ${probe}Probe: {timeoutSeconds: $((15 * time_scale)), periodSeconds: 10, failureThreshold: $((24 * time_scale))}"
        done
        probes+=", env: [{name: GOGC, value: '200'}]"
    fi
    # kubeadm's own requests would leave the learner's pods little of a small machine.
    echo "spec: {containers: [{name: $1, resources: {requests: {cpu: 50m}}$probes}]}" >"$work/patches/$1.yaml"
}

write_configuration() {
    local slow='' slower='' restarts=''
    if ((time_scale > 1)); then
        slow="{name: leader-elect, value: 'false'}"
        slower="$slow, {name: node-monitor-grace-period, value: $((50 * time_scale))s}"
        # The controller manager exits when it has waited ten seconds for the API server.
        restarts=$'featureGates: {KubeletCrashLoopBackOffMax: true}\ncrashLoopBackOff: {maxContainerRestartPeriod: 60s}'
    fi
    mkdir -p $work/patches
    patch_pod etcd startup liveness readiness
    patch_pod kube-apiserver startup liveness readiness
    patch_pod kube-scheduler startup liveness readiness
    patch_pod kube-controller-manager startup liveness
    cat >$work/patches/corednsdeployment.yaml <<YAML
spec:
  template:
    spec:
      containers:
        - name: coredns
          resources: {requests: {cpu: 50m}}
          livenessProbe: {timeoutSeconds: $((5 * time_scale)), failureThreshold: $((5 * time_scale))}
          readinessProbe: {timeoutSeconds: $time_scale}
YAML
    cat >$work/init.yaml <<YAML
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: $2}
patches: {directory: $work/patches}
$(node_registration "$1" "$2")
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: $(tag_of kube-apiserver)
# These keys are made at once, and RSA's take seconds each.
encryptionAlgorithm: ECDSA-P256
networking: {podSubnet: $pod_range, serviceSubnet: $service_range}
etcd: {local: {imageTag: $(tag_of etcd)}}
dns: {imageTag: $(tag_of coredns)}
apiServer: {certSANs: [localhost, 127.0.0.1]}
controllerManager: {extraArgs: [$slower]}
scheduler: {extraArgs: [$slow]}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
resolvConf: /etc/resolv.conf
runtimeRequestTimeout: $((2 * time_scale))m
# An image that is collected may never be had again, and a tenth of a small root disk is too much to hold back.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 50Mi, nodefs.available: 20Mi, imagefs.available: 0%}
$restarts
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
conntrack: {maxPerCore: 0}
YAML
}

apply_add_ons() {
    add_ons | kubectl apply --server-side --force-conflicts --filename -
}

# DNS answers only when the node is Ready and both the pod network and Services work.
has_dns() {
    answers "http://${service_range%.*}.10:9153/metrics"
}

give_up() {
    journalctl --no-pager --lines=15 --unit=kubelet.service
    tail -n 3 /var/log/pods/kube-system_*/*/*.log || true
    kubectl get pods --all-namespaces --request-timeout $((10 * time_scale))s || true
    fail "$1"
}

init() {
    local memory
    memory=$(awk '/^MemTotal:/ { print int($2 / 1024) }' /proc/meminfo)
    ((memory >= least_megabytes)) ||
        fail "Kubernetes' control plane needs $least_megabytes MB of memory and has $memory MB: give this machine 2Gi"
    begin_afresh
    write_configuration "$1" "$2"
    kubeadm init --config $work/init.yaml --skip-token-print --skip-phases=show-join-command || give_up "kubeadm init failed"
    within 60 apply_add_ons || give_up "the API server does not take the cluster's add-ons"
    enable_pod_network 0
    install -D -m 600 $KUBECONFIG /root/.kube/config
    within 180 has_dns || give_up "the cluster's DNS does not start"
    within 60 kubectl get serviceaccount default --output name || give_up "the cluster's controllers do not start"
    systemctl start --no-block labyard-volumes.service
    finish_with "$(</proc/sys/kernel/random/uuid)"
}

# The kubelet would make a lost volume's folder again, but only root could write to it.
remake_volumes() {
    local folders
    mapfile -t folders < <(kubectl get persistentvolumes --output json | jq --raw-output --arg node "$1" --arg store "$store" '
        .items[].spec | select(any(.nodeAffinity | ..; . == $node)) | .hostPath.path // empty | select(startswith($store))')
    if ((${#folders[@]})); then labyard-on "$1" mkdir -p -m 777 "${folders[@]}" </dev/null; fi
}

# A node that comes back keeps its labels, taints and pods. kubeadm lets it in only if it is not still thought Ready.
admit() {
    local range
    range=$(pod_range_of "$2")
    if [[ $(kubectl get node "$1" --ignore-not-found --output name) ]]; then
        kubectl patch node "$1" --subresource status --patch '{"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}'
        remake_volumes "$1"
    else
        printf 'apiVersion: v1\nkind: Node\nmetadata: {name: "%s"}\nspec: {podCIDR: %s}\n' "$1" "$range" | kubectl create --filename -
    fi >&2
    kubeadm token create --ttl $((10 * time_scale))m --print-join-command
}

case $1 in
    init) init "$2" "$3" ;;
    id) cat "$cluster_id" && if [[ -e $state/known-$2 ]]; then echo known; fi ;;
    admit) admit "$2" "$3" ;;
    joined) : >"$state/known-$2" ;;
esac
