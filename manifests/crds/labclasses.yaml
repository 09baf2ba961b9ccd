# Generated from the types in crates/api by `make manifests`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: labclasses.labyard.dev
spec:
  group: labyard.dev
  names:
    categories:
    - labyard
    kind: LabClass
    plural: labclasses
    singular: labclass
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.lab
      name: Lab
      type: string
    - jsonPath: .status.members
      name: Members
      type: integer
    - jsonPath: .status.ready
      name: Ready
      type: integer
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          One session for each member. Removing a member or deleting the class ends
          sessions, and never deletes them.
        properties:
          spec:
            description: Who takes which lab, and when.
            properties:
              endsAt:
                description: When every session ends. Grades stay.
                format: date-time
                nullable: true
                type: string
              lab:
                description: The Lab that every member takes. Immutable.
                maxLength: 253
                type: string
                x-kubernetes-validations:
                - message: "must be an object name: lower-case letters, digits, '-' and '.', with a letter or digit at each end"
                  rule: >-
                    self.matches(r'^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$')
              lti:
                description: >-
                  The learning platform's activity, if a launch made this class. Its members get
                  a machine only when they launch.
                nullable: true
                properties:
                  clientId:
                    description: The ID that the platform gave Labyard.
                    maxLength: 255
                    type: string
                  context:
                    description: The course's ID.
                    maxLength: 255
                    nullable: true
                    type: string
                  deployment:
                    description: The deployment's ID.
                    maxLength: 255
                    type: string
                  issuer:
                    description: >-
                      The platform's issuer. A registration of that name for another platform has no
                      part in this class.
                    maxLength: 2048
                    type: string
                  lineItem:
                    description: The URL of the activity's grade column.
                    maxLength: 2048
                    nullable: true
                    type: string
                  lineItems:
                    description: The URL of the course's grade columns.
                    maxLength: 2048
                    nullable: true
                    type: string
                  registration:
                    description: The LtiRegistration, in this namespace.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: "must be an object name: lower-case letters, digits, '-' and '.', with a letter or digit at each end"
                      rule: >-
                        self.matches(r'^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$')
                  resourceLink:
                    description: The activity's ID.
                    maxLength: 255
                    type: string
                  rosterUrl:
                    description: The URL of the course's members, by Names and Roles.
                    maxLength: 2048
                    nullable: true
                    type: string
                  title:
                    description: The names of the course and the activity.
                    maxLength: 128
                    nullable: true
                    type: string
                required:
                - clientId
                - deployment
                - issuer
                - registration
                - resourceLink
                type: object
              machine:
                description: >-
                  Changes to the Lab's machine, for sessions made from now on. The disk is
                  Persistent unless this says otherwise.
                nullable: true
                properties:
                  cpu:
                    description: Virtual CPUs. The standard machine has 2.
                    format: int32
                    maximum: 64.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  disk:
                    description: >-
                      The data disk. It holds /root and Docker's data, and the whole system if it is
                      Persistent.
                    nullable: true
                    properties:
                      size:
                        description: The disk's capacity. The standard machine has 10Gi.
                        maxLength: 16
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: must be a size with a unit, such as 512Mi or 10Gi
                          rule: self.matches(r'^[0-9]{1,10}(\.[0-9]{1,3})?(Ki|Mi|Gi|Ti|k|M|G|T)$')
                        - message: must be between 1G and 16Ti
                          rule: "!isQuantity(self) || !quantity(self).isLessThan(quantity('1G')) && !quantity(self).isGreaterThan(quantity('16Ti'))"
                      storageClass:
                        description: The storage class of a Persistent disk, if not the cluster's default.
                        maxLength: 253
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: "must be an object name: lower-case letters, digits, '-' and '.', with a letter or digit at each end"
                          rule: >-
                            self.matches(r'^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$')
                      type:
                        description: >-
                          An Ephemeral disk (the default) is lost with the guest. A Persistent one
                          survives a stop, a poweroff or a lost node.
                        enum:
                        - Ephemeral
                        - Persistent
                        - null
                        nullable: true
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .storageClass
                      message: only a Persistent disk has a storage class
                      rule: "!has(self.storageClass) || !has(self.type) || self.type == 'Persistent'"
                  egress:
                    description: What the guest may reach once it is ready.
                    nullable: true
                    properties:
                      mode:
                        description: "None (the default), or Internet: public addresses only, never the cluster or private, shared or link-local ranges."
                        enum:
                        - None
                        - Internet
                        type: string
                    required:
                    - mode
                    type: object
                  image:
                    description: "The containerDisk to boot: stock Debian 13 or Ubuntu 24.04, or one made by `labyard image build`."
                    maxLength: 255
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        must be an image reference such as nginx:1.27-alpine or
                        registry.example.com/team/app@sha256:...
                      rule: >-
                        self.matches(r'^([a-zA-Z0-9][a-zA-Z0-9.-]*(:[0-9]+)?/)?[a-z0-9]+((\.|__?|-+|/)[a-z0-9]+)*(:[a-zA-Z0-9_][a-zA-Z0-9_.-]*)?(@sha256:[a-f0-9]{64})?$')
                  imagePullSecret:
                    description: A Secret in the session's namespace with credentials for pulling `image`.
                    maxLength: 253
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: "must be an object name: lower-case letters, digits, '-' and '.', with a letter or digit at each end"
                      rule: >-
                        self.matches(r'^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$')
                  images:
                    description: >-
                      Container images to seed. The standard machine has alpine:3.20, busybox:1.36,
                      python:3.12-alpine and nginx:1.27-alpine.
                    items:
                      maxLength: 255
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          must be an image reference such as nginx:1.27-alpine or
                          registry.example.com/team/app@sha256:...
                        rule: >-
                          self.matches(r'^([a-zA-Z0-9][a-zA-Z0-9.-]*(:[0-9]+)?/)?[a-z0-9]+((\.|__?|-+|/)[a-z0-9]+)*(:[a-zA-Z0-9_][a-zA-Z0-9_.-]*)?(@sha256:[a-f0-9]{64})?$')
                    maxItems: 32
                    nullable: true
                    type: array
                  install:
                    description: >-
                      A bash script that runs as root after the tools are installed, while the guest
                      can still download. Learners can read it.
                    maxLength: 16384
                    nullable: true
                    type: string
                  memory:
                    description: The guest's memory. The standard machine has 2Gi.
                    maxLength: 16
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a size with a unit, such as 512Mi or 10Gi
                      rule: self.matches(r'^[0-9]{1,10}(\.[0-9]{1,3})?(Ki|Mi|Gi|Ti|k|M|G|T)$')
                    - message: must be between 256Mi and 1Ti
                      rule: "!isQuantity(self) || !quantity(self).isLessThan(quantity('256Mi')) && !quantity(self).isGreaterThan(quantity('1Ti'))"
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: >-
                      Labels that the VM's node must have. `kubernetes.io/arch` also sets the guest's
                      architecture.
                    maxProperties: 20
                    nullable: true
                    type: object
                  openTofu:
                    description: The OpenTofu release to install. The standard machine has 1.9.0.
                    nullable: true
                    properties:
                      sha256:
                        description: >-
                          The checksum of the release's Linux zip for the guest's architecture. Needed
                          unless Labyard pins this version.
                        maxLength: 64
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: "must be a SHA-256 checksum: 64 lower-case hexadecimal digits"
                          rule: self.matches(r'^[a-f0-9]{64}$')
                      version:
                        description: The exact version.
                        maxLength: 40
                        type: string
                        x-kubernetes-validations:
                        - message: must be an exact version such as 1.9.0
                          rule: self.matches(r'^[0-9]+\.[0-9]+\.[0-9]+(-[a-z0-9.]+)?$')
                    required:
                    - version
                    type: object
                  packages:
                    description: >-
                      Packages to install on top of the tools, bash, curl, jq, git, vim, nano and
                      less.
                    items:
                      maxLength: 100
                      type: string
                      x-kubernetes-validations:
                      - message: "must be a package name such as postgresql-client: lower-case letters, digits, '+', '-' and '.'"
                        rule: self.matches(r'^[a-z0-9][a-z0-9+.-]*[a-z0-9+]$')
                    maxItems: 100
                    nullable: true
                    type: array
                  providers:
                    description: >-
                      Providers for the guest's offline mirror. The standard machine has
                      hashicorp/local 2.5.3.
                    items:
                      properties:
                        sha256:
                          description: >-
                            The checksum of the release's Linux zip for the guest's architecture. Needed
                            unless Labyard pins this version.
                          maxLength: 64
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: "must be a SHA-256 checksum: 64 lower-case hexadecimal digits"
                            rule: self.matches(r'^[a-f0-9]{64}$')
                        source:
                          description: The provider's namespace and type, such as hashicorp/local.
                          maxLength: 128
                          type: string
                          x-kubernetes-validations:
                          - message: must be a provider source such as hashicorp/local
                            rule: self.matches(r'^[a-z0-9][a-z0-9-]*/[a-z0-9][a-z0-9-]*$')
                        version:
                          description: The exact version.
                          maxLength: 40
                          type: string
                          x-kubernetes-validations:
                          - message: must be an exact version such as 1.9.0
                            rule: self.matches(r'^[0-9]+\.[0-9]+\.[0-9]+(-[a-z0-9.]+)?$')
                      required:
                      - source
                      - version
                      type: object
                    maxItems: 20
                    nullable: true
                    type: array
                  tolerations:
                    description: Taints that the VM's node may have.
                    items:
                      description: A toleration, as on a pod.
                      properties:
                        effect:
                          description: The taint's effect. An omitted effect matches them all.
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          - null
                          nullable: true
                          type: string
                        key:
                          description: The taint's key. With the operator Exists, an omitted key matches every taint.
                          maxLength: 317
                          nullable: true
                          type: string
                        operator:
                          description: Equal (the default) or Exists.
                          enum:
                          - Equal
                          - Exists
                          - null
                          nullable: true
                          type: string
                        tolerationSeconds:
                          description: How long the VM may stay on a node after a NoExecute taint appears.
                          format: int64
                          nullable: true
                          type: integer
                        value:
                          description: The taint's value, for the operator Equal.
                          maxLength: 63
                          nullable: true
                          type: string
                      type: object
                    maxItems: 20
                    nullable: true
                    type: array
                  tools:
                    description: >-
                      The tools to install. The standard machine has docker and opentofu, and an
                      empty list gives a bare Linux machine.
                    items:
                      enum:
                      - docker
                      - opentofu
                      - compose
                      - ssh
                      - kubernetes
                      maxLength: 32
                      type: string
                    maxItems: 16
                    nullable: true
                    type: array
                    x-kubernetes-validations:
                    - message: the tool compose needs the tool docker
                      rule: (!('compose' in self) || 'docker' in self)
                type: object
                x-kubernetes-validations:
                - fieldPath: .images
                  message: images need the tool docker or kubernetes; add it to tools
                  rule: "!has(self.tools) || 'docker' in self.tools || 'kubernetes' in self.tools || !has(self.images) || size(self.images) == 0"
                - fieldPath: .providers
                  message: providers need the tool opentofu; add it to tools
                  rule: "!has(self.tools) || 'opentofu' in self.tools || !has(self.providers) || size(self.providers) == 0"
              members:
                default: []
                description: >-
                  The members, at most 3000. They are told apart by `user`, so their order means
                  nothing.
                items:
                  properties:
                    group:
                      description: Their section or team, which is shown and searched.
                      maxLength: 128
                      nullable: true
                      type: string
                    name:
                      description: Their name, which is shown and searched. It identifies nobody.
                      maxLength: 128
                      nullable: true
                      type: string
                    user:
                      description: The member's `user`, exactly as their session has it.
                      maxLength: 256
                      minLength: 1
                      type: string
                  required:
                  - user
                  type: object
                maxItems: 3000
                type: array
                x-kubernetes-list-map-keys:
                - user
                x-kubernetes-list-type: map
              startsAt:
                description: >-
                  When the machines must be ready. They are started ahead of it. Omit it to start
                  them now.
                format: date-time
                nullable: true
                type: string
            required:
            - lab
            type: object
            x-kubernetes-validations:
            - fieldPath: .lab
              message: is immutable; create a new class to change it
              rule: self.lab == oldSelf.lab
            - fieldPath: .endsAt
              message: must be after startsAt
              rule: "!has(self.startsAt) || !has(self.endsAt) || self.startsAt < self.endsAt"
          status:
            description: How the class's sessions are doing.
            nullable: true
            properties:
              conditions:
                description: >-
                  Ready is true when every member's session is Ready or has ended, and otherwise
                  says why not.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              members:
                default: 0
                description: Members on the roster.
                format: int32
                type: integer
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              ready:
                default: 0
                description: Members whose session is Ready.
                format: int32
                type: integer
              roster:
                description: "For an activity: how the latest reading of the platform's roster went."
                nullable: true
                properties:
                  askedAt:
                    description: When the platform was last asked.
                    format: date-time
                    type: string
                  problem:
                    description: Why it gave no roster, or not all of it fits.
                    nullable: true
                    properties:
                      message:
                        description: What the platform or the network said.
                        type: string
                      reason:
                        description: The kind of problem.
                        enum:
                        - Unreachable
                        - Throttled
                        - Unauthorized
                        - AddressNotAllowed
                        - PlatformHasLater
                        - NotRegistered
                        - NoGradeColumn
                        - Rejected
                        type: string
                    required:
                    - message
                    - reason
                    type: object
                required:
                - askedAt
                type: object
            type: object
        required:
        - spec
        title: LabClass
        type: object
    served: true
    storage: true
    subresources:
      status: {}
