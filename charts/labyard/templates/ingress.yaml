{{- $previews := .Values.previews | default dict }}
{{- with .Values.ingress }}
{{- if .host -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: labyard
  namespace: labyard-system
  {{- $defaults := include "labyard.ingressAnnotations" . | fromYaml }}
  annotations: {{- merge (deepCopy (.annotations | default dict)) $defaults | toYaml | nindent 4 }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  # Links and tokens are bearer credentials, so there is no form without TLS.
  tls:
    - hosts: [{{ quote .host }}]
      secretName: {{ quote .tlsSecret }}
    {{- $hosts := list .host }}
    {{- with $previews.domain }}
    {{- $hosts = append $hosts (print "*." .) }}
    - hosts: [{{ print "*." . | quote }}]
      secretName: {{ $previews.tlsSecret | default "labyard-previews-tls" | quote }}
    {{- end }}
  rules:
    {{- range $hosts }}
    - host: {{ quote . }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: labyard, port: {name: gateway}}
    {{- end }}
{{- end }}
{{- end }}
