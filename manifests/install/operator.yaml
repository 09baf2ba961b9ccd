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
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: labyard
  namespace: labyard-system
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: labyard
  template:
    metadata:
      labels:
        app.kubernetes.io/name: labyard
    spec:
      serviceAccountName: labyard
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: labyard:0.1.0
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
            - {name: health, containerPort: 7473}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
          readinessProbe:
            httpGet: {path: /readyz, port: health}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
