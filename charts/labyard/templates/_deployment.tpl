{{/*
The operator's Deployment or, with `isGateway`, the gateway's. Both kinds of pod have the label by which guests admit
the operator. A Deployment's selector cannot be changed, so the operator's matches both too, and it goes by ownership.
*/}}
{{- define "labyard.deployment" -}}
{{- $isGateway := .isGateway }}
{{- /* `helm upgrade --reuse-values` gives no defaults for values that the installed chart did not have. */}}
{{- $own := ternary .Values.gateway .Values $isGateway }}
{{- $name := ternary "labyard-gateway" "labyard" $isGateway -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: labyard-system
spec:
  replicas: {{ $own.replicas | default 2 }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: labyard
      {{- if $isGateway }}
      app.kubernetes.io/component: gateway
      {{- end }}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: labyard
        {{- if $isGateway }}
        app.kubernetes.io/component: gateway
        {{- end }}
      annotations:
        # The operator reads its settings when it starts, so a change to them must replace the pods.
        labyard.dev/settings: {{ include "labyard.config" . | sha256sum | quote }}
        {{- range $name, $value := .Values.podAnnotations }}
        {{ quote $name }}: {{ quote $value }}
        {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      # A pod that is told to stop finishes its checks and stores their grades. Without any, it stops at once.
      {{- /* A check may wait 30 s, run for 600 s and clean up for 3 s, each times timeScale. */}}
      terminationGracePeriodSeconds: {{ mul 633 (max 1 (.Values.config.timeScale | default 1)) | add 87 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {{- include "labyard.selector" $ | nindent 12 }}
        {{- end }}
      # The image names its user. OpenShift assigns another, and refuses a pod that insists on one.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: {{ ternary "gateway" "operator" $isGateway }}
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          args:
            - --listen=$(POD_IP)
            - --identity=$(POD_NAME)
            - --namespace=labyard-system
            {{- if $isGateway }}
            - --gateway-only
            {{- end }}
            {{- if eq .Values.logFormat "json" }}
            - --log-format=json
            {{- end }}
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            {{- if and .Values.proxy.url (not $isGateway) }}
            - {name: HTTP_PROXY, value: {{ quote .Values.proxy.url }}}
            - {name: HTTPS_PROXY, value: {{ quote .Values.proxy.url }}}
            - {name: NO_PROXY, value: {{ quote .Values.proxy.except }}}
            {{- end }}
          ports:
            {{- if $isGateway }}
            - {name: gateway-only, containerPort: 7470}
            {{- else }}
            - {name: gateway, containerPort: 7470}
            - {name: download, containerPort: 7471}
            - {name: canary, containerPort: 7472}
            - {name: control, containerPort: 7474}
            {{- end }}
            - {name: health, containerPort: 7473}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            timeoutSeconds: 5
          # Goes on serving until the Service and the Ingress have stopped sending.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          resources: {{- toYaml (hasKey $own "resources" | ternary $own.resources .Values.resources) | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
{{- end }}

{{/* Selects the pods of one Deployment and not the other's. A pod that two disruption budgets select cannot be evicted. */}}
{{- define "labyard.selector" -}}
matchLabels:
  app.kubernetes.io/name: labyard
{{- if .isGateway }}
  app.kubernetes.io/component: gateway
{{- else if (.Values.gateway).enabled }}
matchExpressions:
  - {key: app.kubernetes.io/component, operator: NotIn, values: [gateway]}
{{- end }}
{{- end }}
