#!/bin/bash
# Installs Kubernetes' programs and images. The cluster is made after the seal, so that no two sessions share its keys.
# shellcheck source=SCRIPTDIR/../../lib.sh
source /usr/local/lib/labyard/lib.sh
# shellcheck source=SCRIPTDIR/common.sh
source /usr/local/lib/labyard/tools/kubernetes/common.sh
# shellcheck source=SCRIPTDIR/download.sh
source $here/download.sh

check_ranges() {
    local taken
    taken=$(ip -4 route show root $whole_range && ip -4 route show match $whole_range | sed '/^default /d')
    [[ -z $taken ]] ||
        fail "Kubernetes needs $whole_range, and the guest uses ${taken%% *}: change network.guestRange or network.dockerRange"
}

# A baked image's layers stay on the root disk, and the store has links to them.
prepare_store() {
    local file layers='io.containerd.snapshotter.v1.overlayfs/snapshots/*/fs' blobs='io.containerd.content.v1.content/blobs/*/*'
    systemctl stop containerd.service
    # Whatever is there belongs to a system that has gone.
    rm -rf $store
    mkdir -p $store "$state"
    if [[ ! -d $baked_images ]]; then
        rm -f "$installed_pins"
    elif [[ -z $data_disk ]]; then
        mv "$baked_images" $store/containerd
    else
        mkdir -m 711 $store/containerd
        tar -C "$baked_images" -c --anchored --no-wildcards-match-slash --exclude="./$layers" --exclude="./$blobs" . |
            tar -C $store/containerd -x
        # shellcheck disable=SC2231
        for file in "$baked_images"/$layers "$baked_images"/$blobs; do
            ln -s "$file" "$store/containerd${file#"$baked_images"}"
        done
    fi
}

# Docker, if the machine has it, uses the same containerd and keeps nothing in it.
configure_containerd() {
    mkdir -p /etc/containerd /etc/systemd/system/containerd.service.d /opt/cni/bin
    ln -sf /usr/lib/cni/* /opt/cni/bin/
    cat >/etc/containerd/config.toml <<TOML
version = 2
root = "$store/containerd"

[timeouts]
$(printf "  \"io.containerd.timeout.%s\" = \"$((5 * time_scale))s\"\n" shim.{cleanup,load,shutdown} task.state)

[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "registry.k8s.io/pause:$(tag_of pause)"
  [plugins."io.containerd.grpc.v1.cri".cni]
    bin_dir = "/opt/cni/bin"
    conf_dir = "/etc/cni/net.d"
  [plugins."io.containerd.grpc.v1.cri".registry]
    config_path = "/etc/containerd/certs.d"
  [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
    runtime_type = "io.containerd.runc.v2"
  [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
    SystemdCgroup = true
TOML
    # In place of Docker's condition. It starts no container by itself, but must wait for the data disk.
    printf '[Unit]\nConditionPathExists=\nConditionPathExists=%s\n' $store >/etc/systemd/system/containerd.service.d/with-kubernetes.conf
    echo 'runtime-endpoint: unix:///run/containerd/containerd.sock' >/etc/crictl.yaml
    echo "timeout: $((10 * time_scale))" >>/etc/crictl.yaml
}

# The files are where Kubernetes' own packages have them, since that is where exercises look.
configure_kubelet() {
    mkdir -p /usr/lib/systemd/system/kubelet.service.d /etc/systemd/system/kubelet.service.d /etc/kubernetes/manifests
    cat >/usr/lib/systemd/system/kubelet.service <<'UNIT'
[Unit]
Description=kubelet: The Kubernetes Node Agent
Wants=containerd.service
After=containerd.service
StartLimitIntervalSec=0

[Service]
ExecStart=/usr/bin/kubelet
Restart=always
RestartSec=5

[Install]
WantedBy=multi-user.target
UNIT
    cat >/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf <<'UNIT'
[Service]
Environment="KUBELET_KUBECONFIG_ARGS=--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf"
Environment="KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml"
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=
ExecStart=/usr/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
UNIT
    echo KUBELET_EXTRA_ARGS= >/etc/default/kubelet
    printf '[Unit]\nConditionPathExists=%s\n' $connected >/etc/systemd/system/kubelet.service.d/labyard.conf
    cat >/etc/systemd/system/labyard-volumes.service <<UNIT
[Unit]
Description=Volumes of the StorageClass local-path
ConditionPathExists=$connected
StartLimitIntervalSec=0

[Service]
ExecStart=/bin/bash $here/volumes.sh
Restart=always
RestartSec=$((3 * time_scale))
UNIT
}

configure_shell() {
    local completions=/usr/share/bash-completion/completions program line="source /etc/labyard/kubernetes.bashrc"
    # Scripts have no aliases.
    ln -sf /usr/bin/kubectl /usr/local/bin/k
    mkdir -p $completions
    # Each is read at the first Tab, so a new terminal waits for none.
    for program in kubectl kubeadm helm crictl; do
        echo "source <($program completion bash)" >"$completions/$program"
    done
    printf 'source <(kubectl completion bash)\ncomplete -o default -F __start_kubectl k\n' >$completions/k
    cat >/etc/labyard/kubernetes.bashrc <<'BASHRC'
alias k=kubectl
[[ ${BASH_COMPLETION_VERSINFO-} ]] || source /usr/share/bash-completion/bash_completion
BASHRC
    grep -q -x -F "$line" /etc/bash.bashrc || echo "$line" >>/etc/bash.bashrc
}

# The guest has only been rebooted, and what the learner changed stays changed.
if [[ -e $state/prepared ]]; then exit; fi

check_ranges
prepare_store
needs_download=true
if [[ -e $installed_pins ]] && { is_as_baked || [[ $(tag_of kube-apiserver) == "$pinned_version" ]]; }; then needs_download=false; fi
is_as_baked || make_scratch
if $needs_download; then
    choose_pins
    install_programs
fi
configure_containerd
configure_kubelet
configure_shell
systemctl daemon-reload
systemctl restart containerd.service || fail "containerd does not start: $(journalctl --output=cat --lines=3 --unit=containerd.service)"
is_as_baked || pull_images
: >"$state/prepared"
echo "Kubernetes $(tag_of kube-apiserver) is installed"
