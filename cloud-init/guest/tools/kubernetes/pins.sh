# shellcheck shell=bash disable=SC2034
# What is installed. The files' checksums are those in Kubespray's list.
#   file PROGRAMS HOST/PATH SHA256-FOR-AMD64 SHA256-FOR-ARM64     a program, or a tar archive that has those
#   image REGISTRY/NAME:TAG@DIGEST                                Kubernetes' own are those that this kubeadm names
pinned_version=v1.34.3
pins='
file kubeadm dl.k8s.io/release/v1.34.3/bin/linux/ARCH/kubeadm f9ce265434d306e59d800b26f3049b8430ba71f815947f4bacdcdc33359417fb 697cf3aa54f1a5740b883a3b18a5d051b4032fd68ba89af626781a43ec9bccc3
file kubelet dl.k8s.io/release/v1.34.3/bin/linux/ARCH/kubelet 0e759f40bbc717c05227ae3994b77786f58f59ffa0137a34958c6b26fa5bcbbd 765b740e3ad9c590852652a2623424ec60e2dddce2c6280d7f042f56c8c98619
file kubectl dl.k8s.io/release/v1.34.3/bin/linux/ARCH/kubectl ab60ca5f0fd60c1eb81b52909e67060e3ba0bd27e55a8ac147cbc2172ff14212 46913a7aa0327f6cc2e1cc2775d53c4a2af5e52f7fd8dacbfbfd098e757f19e9
file crictl github.com/kubernetes-sigs/cri-tools/releases/download/v1.34.0/crictl-v1.34.0-linux-ARCH.tar.gz a8ff2a3edb37a98daf3aba7c3b284fe0aa5bff24166d896ab9ef64c8913c9f51 c31d252e203df5f4cf37f314bd3092eb79087e791631c1e607087c74b6d0423f
file etcdctl,etcdutl github.com/etcd-io/etcd/releases/download/v3.6.5/etcd-v3.6.5-linux-ARCH.tar.gz 66bad39ed920f6fc15fd74adcb8bfd38ba9a6412f8c7852d09eb11670e88cac3 7010161787077b07de29b15b76825ceacbbcedcb77fe2e6832f509be102cab6b
file helm get.helm.sh/helm-v3.18.4-linux-ARCH.tar.gz f8180838c23d7c7d797b208861fecb591d9ce1690d8704ed1e4cb8e2add966c1 c0a45e67eef0c7416a8a8c9e9d5d2d30d70e4f4d3f7bea5de28241fffa8f3b89
image registry.k8s.io/kube-apiserver:v1.34.3@sha256:5af1030676ceca025742ef5e73a504d11b59be0e5551cdb8c9cf0d3c1231b460
image registry.k8s.io/kube-controller-manager:v1.34.3@sha256:716a210d31ee5e27053ea0e1a3a3deb4910791a85ba4b1120410b5a4cbcf1954
image registry.k8s.io/kube-scheduler:v1.34.3@sha256:f9a9bc7948fd804ef02255fe82ac2e85d2a66534bae2fe1348c14849260a1fe2
image registry.k8s.io/kube-proxy:v1.34.3@sha256:7298ab89a103523d02ff4f49bedf9359710af61df92efdc07bac873064f03ed6
image registry.k8s.io/coredns/coredns:v1.12.1@sha256:e8c262566636e6bc340ece6473b0eed193cad045384401529721ddbe6463d31c
image registry.k8s.io/etcd:3.6.5-0@sha256:042ef9c02799eb9303abf1aa99b09f09d94b8ee3ba0c2dd3f42dc4e1d3dce534
image registry.k8s.io/pause:3.10.1@sha256:278fb9dbcca9518083ad1e11276933a2e96f23de604a3a08cc3c80002767d24c
image docker.io/cloudnativelabs/kube-router:v2.11.1@sha256:64da9a538d29e13780e256ce3897a52932a68657793bef009063bbeb2762146a
'
