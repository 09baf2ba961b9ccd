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
    - {name: gateway, port: 7470}
    - {name: download, port: 7471}
    - {name: canary, port: 7472}
    - {name: control, port: 7474}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: labyard
  namespace: labyard-system
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: labyard
  template:
    metadata:
      labels:
        app.kubernetes.io/name: labyard
      annotations:
        # The operator reads its settings when it starts, so a change to them must replace the pods.
        labyard.dev/settings: {{ include "labyard.config" . | sha256sum | quote }}
        {{- range $name, $value := .Values.podAnnotations }}
        {{ quote $name }}: {{ quote $value }}
        {{- end }}
    spec:
      serviceAccountName: labyard
      enableServiceLinks: false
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
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: labyard
        {{- end }}
      # The image names its user. OpenShift assigns another, and refuses a pod that insists on one.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          args:
            - --listen=$(POD_IP)
            - --identity=$(POD_NAME)
            - --namespace=labyard-system
            {{- if eq .Values.logFormat "json" }}
            - --log-format=json
            {{- end }}
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            {{- if .Values.proxy.url }}
            - {name: HTTP_PROXY, value: {{ quote .Values.proxy.url }}}
            - {name: HTTPS_PROXY, value: {{ quote .Values.proxy.url }}}
            - {name: NO_PROXY, value: {{ quote .Values.proxy.except }}}
            {{- end }}
          ports:
            - {name: gateway, containerPort: 7470}
            - {name: download, containerPort: 7471}
            - {name: canary, containerPort: 7472}
            - {name: control, containerPort: 7474}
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
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: labyard
  namespace: labyard-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: labyard
