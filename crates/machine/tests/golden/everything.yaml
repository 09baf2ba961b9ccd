haltedVm:
  apiVersion: kubevirt.io/v1
  kind: VirtualMachine
  metadata:
    annotations:
      labyard.dev/machine: '{"cpu":3,"disk":{"size":"20480Mi","storageClass":"fast","type":"Persistent"},"egress":{"mode":"Internet"},"image":"registry.example.com/baked:1","imagePullSecret":"pull","images":["alpine:3.20","busybox:1.36","python:3.12-alpine","nginx:1.27-alpine"],"memory":"4096Mi","nodeSelector":{"kubernetes.io/arch":"arm64","pool":"labs"},"openTofu":{"version":"1.9.0"},"packages":[],"providers":[{"source":"hashicorp/local","version":"2.5.3"}],"tolerations":[{"effect":"NoExecute","key":"labs","operator":"Equal","tolerationSeconds":30,"value":"yes"},{"operator":"Exists"}]}'
      labyard.dev/rendered: 94b7c92371
      labyard.dev/tenant: 8a1d08ac70
    labels:
      app.kubernetes.io/managed-by: labyard
      labyard.dev/session: alice
      labyard.dev/vm: vm
    name: vm
    namespace: labs
    ownerReferences:
    - apiVersion: labyard.dev/v1
      controller: true
      kind: LabSession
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
        architecture: arm64
        domain:
          cpu:
            cores: 3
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
            guest: 4Gi
          resources:
            requests:
              ephemeral-storage: 2Gi
        evictionStrategy: None
        hostname: lab
        networks:
        - name: default
          pod:
            vmNetworkCIDR: 198.18.0.0/24
        nodeSelector:
          kubernetes.io/arch: arm64
          pool: labs
        readinessProbe:
          failureThreshold: 15
          httpGet:
            path: /readyz
            port: 8080
          periodSeconds: 2
          timeoutSeconds: 2
        terminationGracePeriodSeconds: 60
        tolerations:
        - effect: NoExecute
          key: labs
          operator: Equal
          tolerationSeconds: 30
          value: yes
        - operator: Exists
        volumes:
        - containerDisk:
            image: registry.example.com/baked:1
            imagePullSecret: pull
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
      labyard.dev/rendered: 3c4e881c6b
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
    - to:
      - ipBlock:
          cidr: 0.0.0.0/0
          except:
          - 0.0.0.0/8
          - 10.0.0.0/8
          - 100.64.0.0/10
          - 127.0.0.0/8
          - 168.63.129.16/32
          - 169.254.0.0/16
          - 172.16.0.0/12
          - 192.0.0.0/24
          - 192.168.0.0/16
          - 198.18.0.0/15
          - 224.0.0.0/3
          - 203.0.113.0/24
      - ipBlock:
          cidr: 2000::/3
          except:
          - 2001::/32
          - 2002::/16
          - 2001:db8::/32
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
    - ports:
      - port: 81
        protocol: TCP
      to:
      - ipBlock:
          cidr: 10.1.2.3/32
    - ports:
      - port: 443
        protocol: TCP
      to:
      - ipBlock:
          cidr: fd00::7/128
    - ports:
      - port: 3128
        protocol: TCP
      to:
      - ipBlock:
          cidr: 10.1.2.5/32
    - to:
      - ipBlock:
          cidr: 10.9.0.0/16
      - namespaceSelector:
          matchLabels:
            kubernetes.io/metadata.name: mirrors
    podSelector:
      matchLabels:
        kubevirt.io/created-by: instance-uid
        labyard.dev/vm: vm
    policyTypes:
    - Egress
readyPolicy:
  apiVersion: networking.k8s.io/v1
  kind: NetworkPolicy
  metadata:
    annotations:
      labyard.dev/rendered: a65bcc50da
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
    - to:
      - ipBlock:
          cidr: 0.0.0.0/0
          except:
          - 0.0.0.0/8
          - 10.0.0.0/8
          - 100.64.0.0/10
          - 127.0.0.0/8
          - 168.63.129.16/32
          - 169.254.0.0/16
          - 172.16.0.0/12
          - 192.0.0.0/24
          - 192.168.0.0/16
          - 198.18.0.0/15
          - 224.0.0.0/3
          - 203.0.113.0/24
      - ipBlock:
          cidr: 2000::/3
          except:
          - 2001::/32
          - 2002::/16
          - 2001:db8::/32
    podSelector:
      matchLabels:
        labyard.dev/vm: vm
    policyTypes:
    - Egress
runningVm:
  apiVersion: kubevirt.io/v1
  kind: VirtualMachine
  metadata:
    annotations:
      labyard.dev/machine: '{"cpu":3,"disk":{"size":"20480Mi","storageClass":"fast","type":"Persistent"},"egress":{"mode":"Internet"},"image":"registry.example.com/baked:1","imagePullSecret":"pull","images":["alpine:3.20","busybox:1.36","python:3.12-alpine","nginx:1.27-alpine"],"memory":"4096Mi","nodeSelector":{"kubernetes.io/arch":"arm64","pool":"labs"},"openTofu":{"version":"1.9.0"},"packages":[],"providers":[{"source":"hashicorp/local","version":"2.5.3"}],"tolerations":[{"effect":"NoExecute","key":"labs","operator":"Equal","tolerationSeconds":30,"value":"yes"},{"operator":"Exists"}]}'
      labyard.dev/rendered: 033903ff20
      labyard.dev/tenant: 8a1d08ac70
    labels:
      app.kubernetes.io/managed-by: labyard
      labyard.dev/session: alice
      labyard.dev/vm: vm
    name: vm
    namespace: labs
    ownerReferences:
    - apiVersion: labyard.dev/v1
      controller: true
      kind: LabSession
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
        architecture: arm64
        domain:
          cpu:
            cores: 3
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
            guest: 4Gi
          resources:
            requests:
              ephemeral-storage: 2Gi
        evictionStrategy: None
        hostname: lab
        networks:
        - name: default
          pod:
            vmNetworkCIDR: 198.18.0.0/24
        nodeSelector:
          kubernetes.io/arch: arm64
          pool: labs
        readinessProbe:
          failureThreshold: 15
          httpGet:
            path: /readyz
            port: 8080
          periodSeconds: 2
          timeoutSeconds: 2
        terminationGracePeriodSeconds: 60
        tolerations:
        - effect: NoExecute
          key: labs
          operator: Equal
          tolerationSeconds: 30
          value: yes
        - operator: Exists
        volumes:
        - containerDisk:
            image: registry.example.com/baked:1
            imagePullSecret: pull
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
      labyard.dev/rendered: e81cc625d8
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
        storage: 20Gi
    storageClassName: fast
