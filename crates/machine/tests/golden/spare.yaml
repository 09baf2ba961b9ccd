haltedVm:
  apiVersion: kubevirt.io/v1
  kind: VirtualMachine
  metadata:
    annotations:
      labyard.dev/machine: '{"cpu":2,"disk":{"size":"10Gi","type":"Persistent"},"egress":{"mode":"None"},"image":"quay.io/containerdisks/debian:13","images":["alpine:3.20","busybox:1.36","python:3.12-alpine","nginx:1.27-alpine"],"memory":"2Gi","openTofu":{"version":"1.9.0"},"packages":[],"providers":[{"source":"hashicorp/local","version":"2.5.3"}]}'
      labyard.dev/rendered: c7dee65c42
    labels:
      app.kubernetes.io/managed-by: labyard
      labyard.dev/pool: alice
      labyard.dev/vm: vm
    name: vm
    namespace: labs
    ownerReferences:
    - apiVersion: labyard.dev/v1
      controller: true
      kind: LabPool
      name: alice
      uid: owner-uid
  spec:
    runStrategy: Halted
    template:
      metadata:
        labels:
          app.kubernetes.io/managed-by: labyard
          labyard.dev/vm: vm
      spec:
        domain:
          cpu:
            cores: 2
          devices:
            disks:
            - disk:
                bus: virtio
              name: root
            - disk:
                bus: virtio
              name: data
              serial: labyard-data
            - disk:
                bus: virtio
              name: cloud-init
            interfaces:
            - masquerade: {}
              model: virtio
              name: default
              ports:
              - name: grading
                port: 8080
                protocol: TCP
            rng: {}
          memory:
            guest: 2Gi
          resources:
            requests:
              ephemeral-storage: 2Gi
        evictionStrategy: None
        hostname: lab
        networks:
        - name: default
          pod:
            vmNetworkCIDR: 198.18.0.0/24
        readinessProbe:
          failureThreshold: 15
          httpGet:
            path: /readyz
            port: 8080
          periodSeconds: 2
          timeoutSeconds: 2
        terminationGracePeriodSeconds: 60
        volumes:
        - containerDisk:
            image: quay.io/containerdisks/debian:13
          name: root
        - name: data
          persistentVolumeClaim:
            claimName: vm
        - cloudInitNoCloud:
            secretRef:
              name: vm
          name: cloud-init
namespacePolicy:
  apiVersion: networking.k8s.io/v1
  kind: NetworkPolicy
  metadata:
    annotations:
      labyard.dev/rendered: 0cb7da6d4b
    labels:
      app.kubernetes.io/managed-by: labyard
    name: labyard-guests
    namespace: labs
  spec:
    ingress:
    - from:
      - namespaceSelector:
          matchLabels:
            kubernetes.io/metadata.name: labyard-system
        podSelector:
          matchLabels:
            app.kubernetes.io/name: labyard
      ports:
      - port: 8080
        protocol: TCP
    podSelector:
      matchExpressions:
      - key: labyard.dev/vm
        operator: Exists
    policyTypes:
    - Ingress
    - Egress
provisioningPolicy:
  apiVersion: networking.k8s.io/v1
  kind: NetworkPolicy
  metadata:
    annotations:
      labyard.dev/rendered: 312f676dc7
    labels:
      app.kubernetes.io/managed-by: labyard
      labyard.dev/vm: vm
    name: vm
    namespace: labs
    ownerReferences:
    - apiVersion: kubevirt.io/v1
      controller: true
      kind: VirtualMachine
      name: vm
      uid: vm-uid
  spec:
    egress:
    - ports:
      - port: 53
        protocol: UDP
      - port: 53
        protocol: TCP
    - ports:
      - port: 5353
        protocol: UDP
      - port: 5353
        protocol: TCP
      to:
      - namespaceSelector:
          matchLabels:
            kubernetes.io/metadata.name: openshift-dns
    - ports:
      - port: 7471
        protocol: TCP
      - port: 7472
        protocol: TCP
      to:
      - namespaceSelector:
          matchLabels:
            kubernetes.io/metadata.name: labyard-system
        podSelector:
          matchLabels:
            app.kubernetes.io/name: labyard
    podSelector:
      matchLabels:
        kubevirt.io/created-by: instance-uid
        labyard.dev/vm: vm
    policyTypes:
    - Egress
readyPolicy: null
runningVm:
  apiVersion: kubevirt.io/v1
  kind: VirtualMachine
  metadata:
    annotations:
      labyard.dev/machine: '{"cpu":2,"disk":{"size":"10Gi","type":"Persistent"},"egress":{"mode":"None"},"image":"quay.io/containerdisks/debian:13","images":["alpine:3.20","busybox:1.36","python:3.12-alpine","nginx:1.27-alpine"],"memory":"2Gi","openTofu":{"version":"1.9.0"},"packages":[],"providers":[{"source":"hashicorp/local","version":"2.5.3"}]}'
      labyard.dev/rendered: 1e8558b708
    labels:
      app.kubernetes.io/managed-by: labyard
      labyard.dev/pool: alice
      labyard.dev/vm: vm
    name: vm
    namespace: labs
    ownerReferences:
    - apiVersion: labyard.dev/v1
      controller: true
      kind: LabPool
      name: alice
      uid: owner-uid
  spec:
    runStrategy: Always
    template:
      metadata:
        labels:
          app.kubernetes.io/managed-by: labyard
          labyard.dev/vm: vm
      spec:
        domain:
          cpu:
            cores: 2
          devices:
            disks:
            - disk:
                bus: virtio
              name: root
            - disk:
                bus: virtio
              name: data
              serial: labyard-data
            - disk:
                bus: virtio
              name: cloud-init
            interfaces:
            - masquerade: {}
              model: virtio
              name: default
              ports:
              - name: grading
                port: 8080
                protocol: TCP
            rng: {}
          memory:
            guest: 2Gi
          resources:
            requests:
              ephemeral-storage: 2Gi
        evictionStrategy: None
        hostname: lab
        networks:
        - name: default
          pod:
            vmNetworkCIDR: 198.18.0.0/24
        readinessProbe:
          failureThreshold: 15
          httpGet:
            path: /readyz
            port: 8080
          periodSeconds: 2
          timeoutSeconds: 2
        terminationGracePeriodSeconds: 60
        volumes:
        - containerDisk:
            image: quay.io/containerdisks/debian:13
          name: root
        - name: data
          persistentVolumeClaim:
            claimName: vm
        - cloudInitNoCloud:
            secretRef:
              name: vm
          name: cloud-init
secret:
  apiVersion: v1
  data:
    token: dG9rZW4=
    userdata: I2Nsb3VkLWNvbmZpZw==
  kind: Secret
  metadata:
    annotations:
      labyard.dev/rendered: 1fb9de6bf2
    labels:
      app.kubernetes.io/managed-by: labyard
      labyard.dev/vm: vm
    name: vm
    namespace: labs
    ownerReferences:
    - apiVersion: kubevirt.io/v1
      controller: true
      kind: VirtualMachine
      name: vm
      uid: vm-uid
service:
  apiVersion: v1
  kind: Service
  metadata:
    annotations:
      labyard.dev/rendered: 3595575eef
    labels:
      app.kubernetes.io/managed-by: labyard
      labyard.dev/vm: vm
    name: vm
    namespace: labs
    ownerReferences:
    - apiVersion: kubevirt.io/v1
      controller: true
      kind: VirtualMachine
      name: vm
      uid: vm-uid
  spec:
    ports:
    - name: grading
      port: 8080
      protocol: TCP
      targetPort: 8080
    publishNotReadyAddresses: true
    selector:
      labyard.dev/vm: vm
    type: ClusterIP
volumeClaim:
  apiVersion: v1
  kind: PersistentVolumeClaim
  metadata:
    annotations:
      labyard.dev/rendered: fb02900d3a
    labels:
      app.kubernetes.io/managed-by: labyard
      labyard.dev/vm: vm
    name: vm
    namespace: labs
    ownerReferences:
    - apiVersion: kubevirt.io/v1
      controller: true
      kind: VirtualMachine
      name: vm
      uid: vm-uid
  spec:
    accessModes:
    - ReadWriteOnce
    resources:
      requests:
        storage: 10Gi
