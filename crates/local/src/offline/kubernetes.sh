#!/bin/bash
# Builds, in the current folder, what the tool kubernetes would download:
#   HOST/PATH     its programs
#   registry/     its images, as the files that a registry would answer with
#   substitutes   their list, in the form of the tool's pins.sh, with a note for the inventory on each kind
# It needs no root. Usage: kubernetes.sh DEBIAN-ARCHIVE CONDA-PREFIX KUBERNETES COREDNS HELM
set -euo pipefail
archive=$1 conda=$2/bin kubernetes=$3 coredns=$4 helm=$5

sha256() {
    sha256sum <"$1" | cut -c -64
}

# add_file PROGRAMS PATH: takes the file "file".
add_file() {
    echo "file $1 $2 $(sha256 file) none" >>substitutes
    mkdir -p "${2%/*}"
    mv file "$2"
}

# add_blob IMAGE FOLDER MEDIA-TYPE FILE: moves the file into the registry, and sets $digest and $descriptor.
add_blob() {
    digest=sha256:$(sha256 "$4")
    descriptor="{\"mediaType\": \"application/vnd.oci.image.$3\", \"digest\": \"$digest\", \"size\": $(stat -c %s "$4")}"
    mkdir -p "registry/v2/$1/$2"
    mv "$4" "registry/v2/$1/$2/$digest"
}

# add_image NAME TAG ENTRYPOINT: takes the folder "layer". It is not compressed, which an emulated guest would pay for.
add_image() {
    local layer
    tar -C layer --sort=name --owner=0 --group=0 --mode=a+rX -cf blob .
    rm -rf layer
    add_blob "$1" blobs layer.v1.tar blob
    layer=$descriptor
    cat >blob <<JSON
{"architecture": "amd64", "os": "linux", "rootfs": {"type": "layers", "diff_ids": ["$digest"]},
 "config": {"Entrypoint": [$3], "Env": ["PATH=/usr/local/bin:/usr/sbin:/usr/bin"]}}
JSON
    add_blob "$1" blobs config.v1+json blob
    cat >blob <<JSON
{"schemaVersion": 2, "mediaType": "application/vnd.oci.image.manifest.v1+json", "config": $descriptor, "layers": [$layer]}
JSON
    add_blob "$1" manifests manifest.v1+json blob
    echo "image registry.k8s.io/$1:$2@$digest" >>substitutes
}

add_programs() {
    install -D --target-directory=layer/usr/local/bin "$@"
}

add_libraries() {
    mkdir -p layer/usr/lib
    cp -a debian/usr/lib/x86_64-linux-gnu layer/usr/lib/
    cp -a debian/usr/lib64 layer/usr/
    ln -s usr/lib usr/lib64 layer/
}

echo "Unpacking Debian's packages" >&2
mmdebstrap --variant=extract --architectures=amd64 --include=etcd-server,etcd-client,iptables,catatonit \
    --aptopt='Acquire::Retries "3"' trixie debian.tar "$archive"
mkdir debian
tar -C debian --no-same-owner --exclude='./dev/*' --exclude=gconv -xf debian.tar
# kubeadm chooses etcd's flags by its tag. The program may need newer libraries than this machine has.
etcd=$(debian/usr/lib64/ld-linux-x86-64.so.2 --library-path debian/usr/lib/x86_64-linux-gnu debian/usr/bin/etcd --version |
    sed -n 's/^etcd Version: //p')

echo "Packing the programs" >&2
for program in kubeadm kubelet kubectl; do
    cp "$conda/$program" file
    add_file $program "dl.k8s.io/release/v$kubernetes/bin/linux/amd64/$program"
done
tar -C debian/usr -cf file bin/etcdctl bin/etcdutl
add_file etcdctl,etcdutl "github.com/etcd-io/etcd/releases/download/v$etcd/etcd-v$etcd-linux-amd64.tar"
tar -C "$conda/.." -cf file bin/helm
add_file helm "get.helm.sh/helm-v$helm-linux-amd64.tar"

echo "Making the images" >&2
for program in kube-apiserver kube-controller-manager kube-scheduler; do
    add_programs "$conda/$program"
    # conda-forge's builds need no library, but are started by the loader.
    install -D --target-directory=layer/lib64 debian/usr/lib64/ld-linux-x86-64.so.2
    add_image $program "v$kubernetes" ''
done
add_programs "$conda/kube-proxy"
add_libraries
install -D --target-directory=layer/usr/sbin debian/usr/sbin/xtables-nft-multi
for program in ip{,6}tables{,-save,-restore}; do ln -s xtables-nft-multi "layer/usr/sbin/$program"; done
add_image kube-proxy "v$kubernetes" ''
add_programs "$conda/coredns"
add_image coredns/coredns "v$coredns" '"coredns"'
add_programs debian/usr/bin/etcd{,ctl,utl}
add_libraries
add_image etcd "$etcd-0" ''
add_programs debian/usr/bin/catatonit
add_image pause 3.10.1 '"catatonit", "-P"'

cat >>substitutes <<NOTES
note conda-forge's Kubernetes $kubernetes, CoreDNS $coredns and Helm $helm stand in for the releases and their images.
note Debian's etcd $etcd, iptables and catatonit stand in for those in Kubernetes' images.
note Nothing stands in for crictl or kube-router, so NetworkPolicies are not enforced in the guest's cluster.
note The images for its pods are the offline registry's stand-ins.
NOTES
rm -rf debian debian.tar
