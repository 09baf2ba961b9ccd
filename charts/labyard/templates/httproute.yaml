{{- $previews := .Values.previews | default dict }}
{{- with .Values.httpRoute }}
{{- if .host -}}
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: labyard
  namespace: labyard-system
spec:
  # Links and tokens are bearer credentials, so it joins one listener, which must have TLS.
  parentRefs:
    - name: {{ required "httpRoute.gateway must name a Gateway" .gateway | quote }}
      namespace: {{ .gatewayNamespace | default "labyard-system" | quote }}
      sectionName: {{ .listener | default "https" | quote }}
    {{- if $previews.domain }}
    - name: {{ quote .gateway }}
      namespace: {{ .gatewayNamespace | default "labyard-system" | quote }}
      sectionName: {{ $previews.listener | default "previews" | quote }}
    {{- end }}
  hostnames: [{{ quote .host }}{{ with $previews.domain }}, {{ print "*." . | quote }}{{ end }}]
  rules:
    - backendRefs:
        - {name: labyard, port: 7470}
      # No limit. Envoy's default ends every request after 15 s, an event stream included.
      timeouts: {request: 0s}
{{- end }}
{{- end }}
