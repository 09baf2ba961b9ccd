# Roles for people and programs. Grant one in a namespace with a RoleBinding.
# Labyard's subresources, but for scale, exist only in the gateway, which asks Kubernetes about them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: labyard-viewer
rules:
  - apiGroups: [labyard.dev]
    resources: [labs, labsessions, labpools, labclasses, labresults, ltiregistrations]
    verbs: [get, list, watch]
  - apiGroups: [labyard.dev]
    resources: [labclasses/grades]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: labyard-backend
rules:
  - apiGroups: [labyard.dev]
    resources: [labs, labclasses, labresults]
    verbs: [get, list, watch]
  - apiGroups: [labyard.dev]
    resources: [labsessions]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [labyard.dev]
    resources: [labsessions/check, labsessions/exec, labsessions/link, labsessions/erase, labclasses/readmit, labclasses/end, labclasses/resend]
    verbs: [create]
  - apiGroups: [labyard.dev]
    resources: [labclasses/roster]
    verbs: [update]
  - apiGroups: [labyard.dev]
    resources: [labclasses/grades]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: labyard-instructor
rules:
  - apiGroups: [labyard.dev]
    resources: [labs, labsessions, labpools, labclasses, labresults, ltiregistrations]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [labyard.dev]
    resources: [labpools/scale]
    verbs: [get, update, patch]
  - apiGroups: [labyard.dev]
    resources: [labsessions/check, labsessions/exec, labsessions/link, labclasses/link]
    verbs: [create]
  - apiGroups: [labyard.dev]
    resources: [labsessions/override, labsessions/review, labsessions/erase, labclasses/readmit, labclasses/end, labclasses/resend]
    verbs: [create]
  - apiGroups: [labyard.dev]
    resources: [labclasses/roster]
    verbs: [update]
  - apiGroups: [labyard.dev]
    resources: [labclasses/grades]
    verbs: [get]
  - apiGroups: [kubevirt.io]
    resources: [virtualmachines]
    verbs: [get, list]
  # A Lab's assets and images.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [""]
    resources: [resourcequotas, limitranges]
    verbs: [list]
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [labyard-instructor]
    verbs: [create]
{{- range .Values.config.namespaces | default (list "default") | uniq }}
---
# The labyard command calls the gateway as this account when a kubeconfig holds no token.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: labyard-instructor
  namespace: {{ quote . }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: labyard-instructor
  namespace: {{ quote . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: labyard-instructor}
subjects:
  - {kind: ServiceAccount, name: labyard-instructor, namespace: {{ quote . }}}
{{- end }}
---
# Lets the labyard command reach the gateway by port-forwarding. Bind it for people who have no gateway URL.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: labyard-port-forward
  namespace: labyard-system
rules:
  - apiGroups: [""]
    resources: [services, configmaps]
    resourceNames: [labyard]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [create, get]
