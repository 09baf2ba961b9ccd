# shellcheck shell=bash disable=SC2034,SC2154
# What this tool's scripts share. It is sourced after lib.sh.

here=/usr/local/lib/labyard/tools/kubernetes
# On the same file system as /etc/kubernetes, so that the two are kept or lost together.
state=/var/lib/labyard/kubernetes
# The pins that were installed, in the form of pins.sh.
installed_pins=$state/pins
# The id of the cluster that this machine has made or joined.
cluster_id=$state/cluster
# Images, containers and volumes.
store=/data/kubernetes
baked_images=$state/baked-containerd
# The kubelet starts only once this exists: after the seal, and when the node has its address.
connected=/run/labyard/kubernetes-connected
# Beside the guest's, the private network's and Docker's ranges. Kubernetes' usual ones may be those of the cluster outside.
whole_range=198.18.128.0/17
pod_range=198.18.128.0/18
service_range=198.18.192.0/18

# pod_range_of PLACE: the range of the node at that place in the cluster.
pod_range_of() {
    echo "198.18.$((128 + $1)).0/24"
}

# tag_of IMAGE: the tag of a pinned image, if it was installed.
tag_of() {
    sed -n "s|^image .*/$1:\(.*\)@.*|\1|p" "$installed_pins"
}

ctr() {
    command ctr --namespace k8s.io --connect-timeout $((10 * time_scale))s "$@"
}

# within SECONDS COMMAND...: whether a command comes to succeed in that time, times the time scale.
within() {
    local deadline=$((SECONDS + $1 * time_scale))
    until "${@:2}"; do
        ((SECONDS < deadline)) || return 1
        sleep $((time_scale > 1 ? 5 : 1))
    done
}

# answers URL: cheaper than kubectl, which takes seconds to start under emulation.
answers() {
    curl -q --silent --fail --insecure --noproxy '*' --max-time $((5 * time_scale)) --output /dev/null "$1"
}

# Undoes an earlier cluster, or an attempt that was cut short, and notes that another begins.
begin_afresh() {
    rm -f "$cluster_id"
    if [[ -e $state/begun ]]; then kubeadm reset --force; fi
    : >"$state/begun"
    systemctl --quiet --no-reload enable kubelet.service
}

# finish_with ID
finish_with() {
    echo "$1" >"$cluster_id.new"
    sync
    mv "$cluster_id.new" "$cluster_id"
    sync -f "$cluster_id"
}

# node_registration NAME ADDRESS: that part of kubeadm's configuration. Its checks want a larger machine and the Internet.
node_registration() {
    cat <<YAML
nodeRegistration:
  name: "$1"
  criSocket: unix:///run/containerd/containerd.sock
  taints: []
  ignorePreflightErrors: [all]
  imagePullPolicy: Never
  kubeletExtraArgs: [{name: node-ip, value: $2}]
timeouts:
$(printf "  %s: $((4 * time_scale))m\n" {controlPlaneComponent,kubelet}HealthCheck discovery tlsBootstrap)
$(printf "  %s: ${time_scale}m\n" {etcd,kubernetes}APICall)
YAML
}

# enable_pod_network PLACE: until then the node is not Ready, and only pods on the host's network run.
enable_pod_network() {
    local device=lab0
    if [[ $private_network != true && $(ip -4 route show default) =~ \ dev\ ([^[:space:]]+) ]]; then device=${BASH_REMATCH[1]}; fi
    mkdir -p /etc/cni/net.d
    cat >/etc/cni/net.d/10-labyard.conflist <<JSON
{
  "cniVersion": "1.0.0",
  "name": "pods",
  "plugins": [
    {
      "type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true, "mtu": $(<"/sys/class/net/$device/mtu"),
      "ipam": {"type": "host-local", "dataDir": "/run/cni-addresses", "ranges": [[{"subnet": "$(pod_range_of "$1")"}]]}
    },
    {"type": "portmap", "capabilities": {"portMappings": true}}
  ]
}
JSON
}
