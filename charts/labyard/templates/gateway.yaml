{{- if (.Values.gateway).enabled }}
{{- $gateway := dict "Values" .Values "Chart" .Chart "isGateway" true -}}
{{ include "labyard.deployment" $gateway }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: labyard-gateway
  namespace: labyard-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {{- include "labyard.selector" $gateway | nindent 4 }}
---
# The API server queues each account's requests apart, so with this one the gateway cannot starve the controllers.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: labyard-gateway
  namespace: labyard-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: labyard-gateway
rules:
  - apiGroups: [labyard.dev]
    resources: [labs]
    verbs: [get, list, watch]
  - apiGroups: [labyard.dev]
    resources: [labclasses]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [labyard.dev]
    resources: [ltiregistrations]
    verbs: [get, patch]
  # Erasing a user deletes their sessions and results.
  - apiGroups: [labyard.dev]
    resources: [labsessions]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [labyard.dev]
    resources: [labresults]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [labyard.dev]
    resources: [labsessions/status]
    verbs: [patch]
  # Each guest's token and address.
  - apiGroups: [""]
    resources: [secrets, services]
    verbs: [get, list, watch]
  # A Lab's images.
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
{{- range .Values.config.namespaces | default list | uniq }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: labyard-gateway
  namespace: {{ quote . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: labyard-gateway}
subjects:
  - {kind: ServiceAccount, name: labyard-gateway, namespace: labyard-system}
{{- else }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: labyard-gateway
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: labyard-gateway}
subjects:
  - {kind: ServiceAccount, name: labyard-gateway, namespace: labyard-system}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: labyard-gateway-reviews
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: labyard-reviews}
subjects:
  - {kind: ServiceAccount, name: labyard-gateway, namespace: labyard-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: labyard-gateway-settings
  namespace: labyard-system
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [labyard]
    verbs: [get]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [labyard-key]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: labyard-gateway-settings
  namespace: labyard-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: labyard-gateway-settings}
subjects:
  - {kind: ServiceAccount, name: labyard-gateway, namespace: labyard-system}
{{- end }}
