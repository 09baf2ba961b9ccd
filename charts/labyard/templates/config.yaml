{{- if ne .Release.Namespace "labyard-system" }}
{{- fail "the labyard command looks for the operator in labyard-system; pass --namespace labyard-system" }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: labyard
  namespace: labyard-system
data:
  config.yaml: {{ include "labyard.config" . | quote }}
