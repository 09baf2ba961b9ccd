{{- $operator := dict "Values" .Values "Chart" .Chart "isGateway" false -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: labyard
  namespace: labyard-system
---
apiVersion: v1
kind: Service
metadata:
  name: labyard
  namespace: labyard-system
spec:
  selector:
    app.kubernetes.io/name: labyard
  ports:
    {{- if (.Values.gateway).enabled }}
    # A named target leads only to the pods that have a port of that name.
    - {name: gateway, port: 7470, targetPort: gateway-only}
    - {name: download, port: 7471, targetPort: download}
    - {name: canary, port: 7472, targetPort: canary}
    - {name: control, port: 7474, targetPort: control}
    {{- else }}
    - {name: gateway, port: 7470}
    - {name: download, port: 7471}
    - {name: canary, port: 7472}
    - {name: control, port: 7474}
    {{- end }}
---
{{ include "labyard.deployment" $operator }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: labyard
  namespace: labyard-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {{- include "labyard.selector" $operator | nindent 4 }}
