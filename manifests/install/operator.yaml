# Generated from charts/labyard by `make manifests`.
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
---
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
  replicas: 2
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
        labyard.dev/settings: "44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a"
    spec:
      serviceAccountName: labyard
      enableServiceLinks: false
      # A pod that is told to stop finishes its checks and stores their grades. Without any, it stops at once.
      terminationGracePeriodSeconds: 720
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: labyard
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: labyard
      # The image names its user. OpenShift assigns another, and refuses a pod that insists on one.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: "labyard:0.1.0"
          args:
            - --listen=$(POD_IP)
            - --identity=$(POD_NAME)
            - --namespace=labyard-system
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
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
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
