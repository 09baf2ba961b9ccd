{{/* The operator's config.yaml. */}}
{{- define "labyard.config" -}}
{{- $config := deepCopy .Values.config }}
{{- with .Values.ingress.host | default (.Values.httpRoute).host }}
{{- $config = merge $config (dict "links" (dict "publicUrl" (printf "https://%s" .))) }}
{{- end }}
{{- with (.Values.previews).domain }}
{{- if not (or $.Values.ingress.host ($.Values.httpRoute).host) }}
{{- fail "previews.domain needs ingress.host or httpRoute.host; if you route it yourself, set config.previews.domain" }}
{{- end }}
{{- $config = merge $config (dict "previews" (dict "domain" .)) }}
{{- end }}
{{- toYaml $config }}
{{- end }}

{{/* Room for a copy of 1 GiB, and for the longest check, copy and wait, in ingress-nginx and OpenShift's router. */}}
{{- define "labyard.ingressAnnotations" -}}
haproxy.router.openshift.io/timeout: 1h
nginx.ingress.kubernetes.io/proxy-body-size: 1024m
nginx.ingress.kubernetes.io/proxy-read-timeout: "3600"
nginx.ingress.kubernetes.io/proxy-request-buffering: "off"
nginx.ingress.kubernetes.io/proxy-send-timeout: "3600"
{{- end }}
