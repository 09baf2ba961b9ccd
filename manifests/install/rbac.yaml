# Generated from charts/labyard by `make manifests`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: labyard-operator
rules:
  - apiGroups: [labyard.dev]
    resources: [labs, labpools, labclasses]
    verbs: [get, list, watch]
  # The gateway makes and edits classes for its callers.
  - apiGroups: [labyard.dev]
    resources: [labclasses]
    verbs: [create, patch]
  # The gateway records launches on a registration, and what Dynamic Registration tells it.
  - apiGroups: [labyard.dev]
    resources: [ltiregistrations]
    verbs: [get, list, watch, patch]
  # The gateway and classes create and end sessions; only the retention setting and erasing a user delete them.
  - apiGroups: [labyard.dev]
    resources: [labsessions, labresults]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [labyard.dev]
    resources: [labsessions/status, labpools/status, labclasses/status]
    verbs: [patch]
  # Needed to name these as the owner of another object.
  - apiGroups: [labyard.dev]
    resources: [labsessions/finalizers, labpools/finalizers]
    verbs: [update]
  - apiGroups: [kubevirt.io]
    resources: [virtualmachines/finalizers]
    verbs: [update]
  - apiGroups: [kubevirt.io]
    resources: [virtualmachines]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [kubevirt.io]
    resources: [virtualmachineinstances]
    verbs: [list, watch]
  # Changing an object's owner, as adopting a restored machine does, counts as delete.
  - apiGroups: [""]
    resources: [secrets, services, persistentvolumeclaims]
    verbs: [get, list, watch, create, patch, delete]
  # A session of several machines starts only if there is room for all of them.
  - apiGroups: [""]
    resources: [resourcequotas, limitranges]
    verbs: [list]
  # A Lab's assets and images.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
  # A guest's serial console is the log of a container in its launcher pod.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
# The gateway asks Kubernetes who a caller is and what they may do. Neither question has a namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: labyard-reviews
rules:
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: labyard-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: labyard-operator}
subjects:
  - {kind: ServiceAccount, name: labyard, namespace: labyard-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: labyard-reviews
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: labyard-reviews}
subjects:
  - {kind: ServiceAccount, name: labyard, namespace: labyard-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: labyard-operator
  namespace: labyard-system
rules:
  - apiGroups: [""]
    resources: [configmaps, services]
    resourceNames: [labyard]
    verbs: [get]
  # Its own key, and the secrets that sign webhooks.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [labyard]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: labyard-operator
  namespace: labyard-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: labyard-operator}
subjects:
  - {kind: ServiceAccount, name: labyard, namespace: labyard-system}
