# Enough of KubeVirt's schema that misspelt fields are refused and lists are replaced whole.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: virtualmachines.kubevirt.io
spec:
  group: kubevirt.io
  scope: Namespaced
  names: {kind: VirtualMachine, plural: virtualmachines, singular: virtualmachine, shortNames: [vm, vms], categories: [all]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Status, type: string, jsonPath: .status.printableStatus}
        - {name: Ready, type: string, jsonPath: ".status.conditions[?(@.type=='Ready')].status"}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            status: &any {type: object, x-kubernetes-preserve-unknown-fields: true}
            spec:
              type: object
              required: [template]
              properties:
                running: &flag {type: boolean}
                runStrategy: &text {type: string}
                template:
                  type: object
                  properties:
                    metadata:
                      type: object
                      properties:
                        labels: &map {type: object, additionalProperties: *text}
                        annotations: *map
                    spec:
                      type: object
                      required: [domain]
                      properties:
                        affinity: *any
                        architecture: *text
                        dnsConfig: *any
                        dnsPolicy: *text
                        evictionStrategy: *text
                        hostname: *text
                        livenessProbe: *any
                        networks: &list {type: array, items: *any}
                        nodeSelector: *map
                        priorityClassName: *text
                        readinessProbe: *any
                        schedulerName: *text
                        subdomain: *text
                        terminationGracePeriodSeconds: &number {type: integer}
                        tolerations: *list
                        topologySpreadConstraints: *list
                        domain:
                          type: object
                          required: [devices]
                          properties:
                            clock: *any
                            features: *any
                            firmware: *any
                            machine: {type: object, properties: {type: *text}}
                            rebootPolicy: *text
                            resources: {type: object, properties: {requests: *any, limits: *any}}
                            cpu:
                              type: object
                              properties: {cores: *number, sockets: *number, threads: *number, model: *text}
                            memory:
                              type: object
                              properties:
                                guest: &quantity {x-kubernetes-int-or-string: true}
                                maxGuest: *quantity
                            devices:
                              type: object
                              properties:
                                autoattachGraphicsDevice: *flag
                                autoattachMemBalloon: *flag
                                autoattachPodInterface: *flag
                                autoattachSerialConsole: *flag
                                disks: *list
                                interfaces: *list
                                logSerialConsole: *flag
                                rng: {type: object}
                        volumes:
                          type: array
                          items:
                            type: object
                            required: [name]
                            properties:
                              name: *text
                              containerDisk:
                                type: object
                                required: [image]
                                properties: {image: *text, imagePullPolicy: *text, imagePullSecret: *text, path: *text}
                              emptyDisk: {type: object, required: [capacity], properties: {capacity: *quantity}}
                              persistentVolumeClaim:
                                type: object
                                required: [claimName]
                                properties: {claimName: *text, readOnly: *flag}
                              cloudInitNoCloud:
                                type: object
                                properties:
                                  secretRef: &reference {type: object, properties: {name: *text}}
                                  networkDataSecretRef: *reference
                                  userData: *text
                                  networkData: *text
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: virtualmachineinstances.kubevirt.io
spec:
  group: kubevirt.io
  scope: Namespaced
  names:
    kind: VirtualMachineInstance
    plural: virtualmachineinstances
    singular: virtualmachineinstance
    shortNames: [vmi, vmis]
    categories: [all]
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Ready, type: string, jsonPath: ".status.conditions[?(@.type=='Ready')].status"}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec: &any {type: object, x-kubernetes-preserve-unknown-fields: true}
            status: *any
