# shellcheck shell=bash disable=SC2154
# shellcheck source=SCRIPTDIR/node.sh
source /usr/local/lib/labyard/tools/kubernetes/node.sh

test_programs() {
    local kubernetes containerd helm
    systemctl start containerd.service || fail "containerd does not start"
    kubernetes=$(ctr --timeout "${limit}s" run --rm "registry.k8s.io/kube-proxy:$(tag_of kube-proxy)" "self-test-$$" \
        /usr/local/bin/kube-proxy --version </dev/null) || fail "containerd cannot run a container"
    [[ $(kubelet --version) == "$kubernetes" ]] || fail "the kubelet is not $kubernetes, as the images are"
    helm=$(helm version --template '{{.Version}}') || fail "Helm does not run"
    read -r _ _ containerd _ < <(containerd --version)
    printf '%s\n' "kubernetes ${kubernetes#* v}" "containerd ${containerd#v}" "helm ${helm#v}" >"$state/versions"
}

# After a reboot the programs are the learner's, and baked ones were tested then.
if [[ ! -e $state/tested ]] && ! is_as_baked; then test_programs; fi
: >"$state/tested"
while read -r name version; do installed "$name" "$version"; done <"$state/versions"
# A guest without a data disk is being baked, and must have no cluster. One that will be joined makes it then.
if [[ $data_disk && $private_network != true ]]; then start_alone; fi
