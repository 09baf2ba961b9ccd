# Generated from charts/labyard by `make manifests`.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: labyard-sessions
  namespace: "YOUR-NAMESPACE"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: labyard-operator}
subjects:
  - {kind: ServiceAccount, name: labyard, namespace: labyard-system}
---
# The labyard command calls the gateway as this account when a kubeconfig holds no token.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: labyard-instructor
  namespace: "YOUR-NAMESPACE"
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: labyard-instructor
  namespace: "YOUR-NAMESPACE"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: labyard-instructor}
subjects:
  - {kind: ServiceAccount, name: labyard-instructor, namespace: "YOUR-NAMESPACE"}
