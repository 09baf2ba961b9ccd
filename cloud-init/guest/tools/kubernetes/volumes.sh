#!/bin/bash
# Provides the StorageClass local-path from the control plane: a claim gets a folder on the data disk of its first pod's node.
# shellcheck source=SCRIPTDIR/../../lib.sh
source /usr/local/lib/labyard/lib.sh
# shellcheck source=SCRIPTDIR/node.sh
source /usr/local/lib/labyard/tools/kubernetes/node.sh

export KUBECONFIG=/etc/kubernetes/admin.conf
provisioner=labyard.dev/local-path

# on_node NODE COMMAND...
on_node() {
    if [[ $private_network == true ]]; then labyard-on "$@" </dev/null; else "${@:2}"; fi
}

# Reads claims, volumes and classes. Prints "make NODE NAME VOLUME" or "remove NODE NAME" for each thing to do.
plan() {
    jq --raw-output --arg provisioner $provisioner --arg folder "$store/volumes" '
        def all(kind): .items[] | select(.kind == kind);
        [all("PersistentVolume").metadata.name] as $volumes
        | [all("PersistentVolumeClaim").metadata.uid] as $claims
        | ([all("StorageClass") | {(.metadata.name): .reclaimPolicy}] | add) as $policies
        | (all("PersistentVolumeClaim")
            | "pvc-\(.metadata.uid)" as $name
            | .metadata.annotations["volume.kubernetes.io/selected-node"] as $node
            | select(.metadata.annotations["volume.kubernetes.io/storage-provisioner"] == $provisioner and $node
                and .spec.volumeName == null and .spec.volumeMode != "Block" and ($name | IN($volumes[]) | not))
            | "make \($node) \($name) \({
                apiVersion: "v1", kind: "PersistentVolume",
                metadata: {name: $name, annotations: {"pv.kubernetes.io/provisioned-by": $provisioner}},
                spec: {
                    accessModes: .spec.accessModes, storageClassName: .spec.storageClassName, capacity: .spec.resources.requests,
                    persistentVolumeReclaimPolicy: ($policies[.spec.storageClassName] // "Delete"),
                    claimRef: (.metadata | {namespace, name, uid}),
                    hostPath: {path: "\($folder)/\($name)", type: "DirectoryOrCreate"},
                    nodeAffinity: {required: {nodeSelectorTerms: [
                        {matchExpressions: [{key: "kubernetes.io/hostname", operator: "In", values: [$node]}]}]}}}})"),
          (all("PersistentVolume")
            | select(.metadata.annotations["pv.kubernetes.io/provisioned-by"] == $provisioner
                and .spec.persistentVolumeReclaimPolicy == "Delete" and .spec.claimRef.uid
                and (.spec.claimRef.uid | IN($claims[]) | not))
            | "remove \(.spec.nodeAffinity.required.nodeSelectorTerms[0].matchExpressions[0].values[0]) \(.metadata.name)")'
}

# A failure ends the script, once all has been tried, and systemd starts it again.
reconcile() {
    local work action node name volume status=0
    work=$(kubectl get persistentvolumes,persistentvolumeclaims,storageclasses --all-namespaces --output json | plan)
    while read -r action node name volume; do
        case $action in
            make) on_node "$node" install -d -m 777 "$store/volumes/$name" && kubectl create --filename - <<<"$volume" ;;
            remove) on_node "$node" rm -rf "$store/volumes/$name" && kubectl delete persistentvolume --wait=false "$name" ;;
        esac || status=1
    done <<<"$work"
    return $status
}

within 600 answers https://127.0.0.1:6443/readyz
exec 3< <(kubectl get persistentvolumeclaims --all-namespaces --watch --output name)
while true; do
    reconcile
    read -r _ <&3 || exit 0
    # Changes come in bursts.
    while read -r -t 0.2 _ <&3; do :; done
done
