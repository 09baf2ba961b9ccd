# shellcheck shell=bash disable=SC2154
# What the cluster gets on top of kubeadm's own objects. It is sourced after common.sh.

add_ons() {
    dns_and_storage
    if [[ $(tag_of kube-router) ]]; then policy_controller; fi
}

# Pods find the session's machines by name too. With no resolver to ask, CoreDNS would find itself in a loop.
dns_and_storage() {
    local forward='' hosts
    if ((${#nameservers[@]})); then forward='forward . /etc/resolv.conf'; fi
    hosts=$(sed -n 's/^\(.*\) # labyard$/           \1/p' /etc/hosts)
    cat <<YAML
apiVersion: v1
kind: ConfigMap
metadata: {name: coredns, namespace: kube-system}
data:
  Corefile: |
    .:53 {
        errors
        health
        ready
        kubernetes cluster.local in-addr.arpa ip6.arpa {
           pods insecure
           fallthrough in-addr.arpa ip6.arpa
           ttl 5
        }
        hosts /dev/null {
$hosts
           fallthrough
        }
        prometheus :9153
        $forward
        cache 5
        reload
        loadbalance
    }
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: local-path
  annotations: {storageclass.kubernetes.io/is-default-class: "true"}
provisioner: labyard.dev/local-path
volumeBindingMode: WaitForFirstConsumer
YAML
}

# kube-router does nothing here but enforce NetworkPolicies.
policy_controller() {
    cat <<YAML
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: kube-router, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: kube-router}
rules:
  - {apiGroups: [""], resources: [namespaces, nodes, pods, services, endpoints], verbs: [get, list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: kube-router}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kube-router}
subjects: [{kind: ServiceAccount, name: kube-router, namespace: kube-system}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kube-router, namespace: kube-system}
spec:
  selector: {matchLabels: {k8s-app: kube-router}}
  template:
    metadata: {labels: {k8s-app: kube-router}}
    spec:
      serviceAccountName: kube-router
      priorityClassName: system-node-critical
      hostNetwork: true
      tolerations: [{operator: Exists}]
      containers:
        - name: kube-router
          image: docker.io/cloudnativelabs/kube-router:$(tag_of kube-router)
          args:
            - --run-firewall=true
            - --run-router=false
            - --run-service-proxy=false
            - --enable-cni=false
            - --service-cluster-ip-range=$service_range
          env: [{name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
          securityContext: {privileged: true}
          volumeMounts:
            - {name: modules, mountPath: /lib/modules, readOnly: true}
            - {name: xtables-lock, mountPath: /run/xtables.lock}
      volumes:
        - {name: modules, hostPath: {path: /lib/modules}}
        - {name: xtables-lock, hostPath: {path: /run/xtables.lock, type: FileOrCreate}}
YAML
}
