{{/* The operator's config.yaml. */}}
{{- define "labyard.config" -}}
{{- $config := deepCopy .Values.config }}
{{- with .Values.ingress.host }}
{{- $config = merge $config (dict "links" (dict "publicUrl" (printf "https://%s" .))) }}
{{- end }}
{{- toYaml $config }}
{{- end }}
