# Generated from the types in crates/api by `make manifests`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: labs.labyard.dev
spec:
  group: labyard.dev
  names:
    categories:
    - labyard
    kind: Lab
    plural: labs
    singular: lab
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.title
      name: Title
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: "A hands-on lab: its text, its checks and the machine that it needs."
        properties:
          spec:
            description: >-
              A hands-on lab. A session keeps the machine that it started with; text and
              checks follow the current Lab.
            properties:
              assets:
                description: >-
                  The lab's assets/ folder, as a tar.gz. `labyard render` and `labyard apply`
                  make it.
                nullable: true
                properties:
                  digest:
                    description: The SHA-256 of the whole, in hexadecimal.
                    maxLength: 64
                    pattern: ^[a-f0-9]{64}$
                    type: string
                  parts:
                    description: >-
                      The immutable ConfigMaps in the Lab's namespace that hold it, in order. Each is
                      named by its own digest.
                    items:
                      maxLength: 77
                      pattern: ^labyard-blob-[a-f0-9]{64}$
                      type: string
                    maxItems: 128
                    type: array
                  size:
                    description: Its size in bytes.
                    format: uint64
                    maximum: 23592960.0
                    minimum: 0.0
                    type: integer
                required:
                - digest
                - parts
                - size
                type: object
              description:
                description: One line about the lab, for lists.
                maxLength: 500
                nullable: true
                type: string
              files:
                description: What is copied from `assets` into the machine, before `setup` runs.
                items:
                  properties:
                    from:
                      description: A file or a folder among the assets, or . for all of them.
                      maxLength: 1024
                      minLength: 1
                      type: string
                    machine:
                      description: Which of the Lab's `machines` gets it. The default is the first.
                      maxLength: 20
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: "must be a machine name such as web-1: at most 20 lower-case letters, digits and '-', starting with a letter"
                        rule: self.matches(r'^[a-z]([a-z0-9-]*[a-z0-9])?$')
                    mode:
                      description: "The mode of each file, as octal text such as \"0755\". The default is 0755 for a script with a #! line or a compiled program, and 0644 for others."
                      maxLength: 4
                      nullable: true
                      pattern: ^[0-7]{3,4}$
                      type: string
                    to:
                      description: The absolute path that it gets in the machine. Missing parents are made.
                      maxLength: 1024
                      pattern: ^/
                      type: string
                  required:
                  - from
                  - to
                  type: object
                maxItems: 200
                type: array
              finish:
                description: Markdown that is shown after the last step.
                maxLength: 32768
                nullable: true
                type: string
              images:
                description: >-
                  The pictures that the lab's Markdown shows. `labyard render` and `labyard
                  apply` gather them.
                items:
                  properties:
                    blob:
                      description: Its content.
                      properties:
                        digest:
                          description: The SHA-256 of the whole, in hexadecimal.
                          maxLength: 64
                          pattern: ^[a-f0-9]{64}$
                          type: string
                        parts:
                          description: >-
                            The immutable ConfigMaps in the Lab's namespace that hold it, in order. Each is
                            named by its own digest.
                          items:
                            maxLength: 77
                            pattern: ^labyard-blob-[a-f0-9]{64}$
                            type: string
                          maxItems: 128
                          type: array
                        size:
                          description: Its size in bytes.
                          format: uint64
                          maximum: 23592960.0
                          minimum: 0.0
                          type: integer
                      required:
                      - digest
                      - parts
                      - size
                      type: object
                    path:
                      description: Where the image is in the lab's folder, such as steps/one/diagram.svg.
                      maxLength: 1024
                      minLength: 1
                      type: string
                  required:
                  - blob
                  - path
                  type: object
                maxItems: 200
                type: array
                x-kubernetes-list-map-keys:
                - path
                x-kubernetes-list-type: map
              intro:
                description: Markdown that is shown before the first step.
                maxLength: 32768
                nullable: true
                type: string
              language:
                description: The language of the title, the intro and the steps. The default is en.
                maxLength: 20
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be a language tag such as ja or pt-BR
                  rule: self.matches(r'^[a-z]{2,3}(-[A-Za-z0-9]{2,8}){0,2}$')
              library:
                description: Bash that is put before each of this lab's checks. At most 256 KiB.
                maxLength: 262144
                nullable: true
                type: string
              lifetime:
                description: How long this lab's sessions live.
                nullable: true
                properties:
                  idleTimeout:
                    description: The `idleTimeout` of a session that sets none.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        must be a duration in hours, minutes and seconds, such as 45m or 1h30m (a day
                        is 24h)
                      rule: >-
                        self.matches(r'^([0-9]{1,5}(\.[0-9]{1,3})?h|[0-9]{1,6}(\.[0-9]{1,3})?m|[0-9]{1,8}s){1,3}$')
                  keepDisk:
                    description: >-
                      How long a Persistent disk outlives an ended session; 0s for not at all. The
                      default is 168h in a class, giving way to a quota, and 0s outside one.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        must be a duration in hours, minutes and seconds, such as 45m or 1h30m (a day
                        is 24h)
                      rule: >-
                        self.matches(r'^([0-9]{1,5}(\.[0-9]{1,3})?h|[0-9]{1,6}(\.[0-9]{1,3})?m|[0-9]{1,8}s){1,3}$')
                  maxTtl:
                    description: The longest that a session may live, extensions included.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        must be a duration in hours, minutes and seconds, such as 45m or 1h30m (a day
                        is 24h)
                      rule: >-
                        self.matches(r'^([0-9]{1,5}(\.[0-9]{1,3})?h|[0-9]{1,6}(\.[0-9]{1,3})?m|[0-9]{1,8}s){1,3}$')
                  onIdle:
                    description: "What becomes of an idle session: End (the default), or Stop, after which the learner's link wakes it. One without a Persistent disk always ends."
                    enum:
                    - End
                    - Stop
                    - null
                    nullable: true
                    type: string
                  ttl:
                    description: >-
                      The `ttl` of a session that sets none. Without this or `maxTtl`, such a session
                      does not expire.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        must be a duration in hours, minutes and seconds, such as 45m or 1h30m (a day
                        is 24h)
                      rule: >-
                        self.matches(r'^([0-9]{1,5}(\.[0-9]{1,3})?h|[0-9]{1,6}(\.[0-9]{1,3})?m|[0-9]{1,8}s){1,3}$')
                type: object
                x-kubernetes-validations:
                - fieldPath: .ttl
                  message: must not be longer than maxTtl
                  rule: "!has(self.ttl) || !has(self.maxTtl) || duration(self.ttl) <= duration(self.maxTtl)"
              machine:
                description: >-
                  Changes to the standard machine. An omitted field keeps its default, and an
                  empty list means none.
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
                  message: images need the tool docker; add it to tools
                  rule: "!has(self.tools) || 'docker' in self.tools || !has(self.images) || size(self.images) == 0"
                - fieldPath: .providers
                  message: providers need the tool opentofu; add it to tools
                  rule: "!has(self.tools) || 'opentofu' in self.tools || !has(self.providers) || size(self.providers) == 0"
              machines:
                description: >-
                  Up to 5 named machines on a private network, in place of one. `machine` lies
                  beneath each. The first has `setup`, `shell` and whatever names no machine.
                items:
                  properties:
                    machine:
                      description: Changes to the Lab's `machine`, for this one alone.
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
                        message: images need the tool docker; add it to tools
                        rule: "!has(self.tools) || 'docker' in self.tools || !has(self.images) || size(self.images) == 0"
                      - fieldPath: .providers
                        message: providers need the tool opentofu; add it to tools
                        rule: "!has(self.tools) || 'opentofu' in self.tools || !has(self.providers) || size(self.providers) == 0"
                    name:
                      description: Its host name, by which the other machines reach it.
                      maxLength: 20
                      type: string
                      x-kubernetes-validations:
                      - message: "must be a machine name such as web-1: at most 20 lower-case letters, digits and '-', starting with a letter"
                        rule: self.matches(r'^[a-z]([a-z0-9-]*[a-z0-9])?$')
                    setup:
                      description: >-
                        A bash script that runs on this machine once all have joined, before the Lab's
                        `setup`, once per data disk. At most 256 KiB.
                      maxLength: 262144
                      nullable: true
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 5
                type: array
                x-kubernetes-validations:
                - message: each machine needs a name of its own
                  rule: self.all(a, self.exists_one(b, a.name == b.name))
                - message: localhost cannot be a machine's name
                  rule: self.all(a, a.name != 'localhost')
              ports:
                description: >-
                  The machine's web ports, each of which has a tab on the learner's page from the
                  start.
                items:
                  properties:
                    machine:
                      description: Which of `machines` has the port. The default is the first.
                      maxLength: 20
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: "must be a machine name such as web-1: at most 20 lower-case letters, digits and '-', starting with a letter"
                        rule: self.matches(r'^[a-z]([a-z0-9-]*[a-z0-9])?$')
                    port:
                      description: A port on which something in the machine serves plain HTTP.
                      format: int32
                      maximum: 65535.0
                      minimum: 1.0
                      type: integer
                    title:
                      description: The name of its tab. The default is the port's number.
                      maxLength: 200
                      minLength: 1
                      nullable: true
                      type: string
                  required:
                  - port
                  type: object
                maxItems: 10
                type: array
                x-kubernetes-validations:
                - message: each port of a machine can be listed once
                  rule: >-
                    self.all(a, self.exists_one(b, a.port == b.port && has(a.machine) ==
                    has(b.machine) && (!has(a.machine) || a.machine == b.machine)))
              requires:
                description: >-
                  Tools that the lab cannot do without. A session fails, and says so, on a guest
                  that lacks one.
                items:
                  enum:
                  - Docker
                  - OpenTofu
                  type: string
                maxItems: 8
                type: array
              setup:
                description: >-
                  A bash script that runs as root in /root before the session is Ready, once per
                  data disk. At most 256 KiB.
                maxLength: 262144
                nullable: true
                type: string
              shell:
                description: >-
                  Bash that each new terminal sources, to set its working directory or aliases.
                  At most 64 KiB.
                maxLength: 65536
                nullable: true
                type: string
              steps:
                description: The steps, which unlock in this order.
                items:
                  properties:
                    check:
                      description: >-
                        A bash script that exits 0 when the step is done, and otherwise calls `fail
                        EXPECTED FOUND`. A step with no check, verify or quiz is a page to read.
                      maxLength: 65536
                      minLength: 1
                      type: string
                    hint:
                      description: Markdown that is shown on request.
                      maxLength: 32768
                      nullable: true
                      type: string
                    id:
                      description: What grades are recorded under. Keep it when the step is reworded or moved.
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: "must be a step id such as first-apply: lower-case letters, digits and '-', starting with a letter"
                        rule: self.matches(r'^[a-z]([a-z0-9-]*[a-z0-9])?$')
                    machine:
                      description: Which of `machines` its check and its setup run on. The default is the first.
                      maxLength: 20
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: "must be a machine name such as web-1: at most 20 lower-case letters, digits and '-', starting with a letter"
                        rule: self.matches(r'^[a-z]([a-z0-9-]*[a-z0-9])?$')
                    optional:
                      description: >-
                        Whether the step can be skipped. It then locks no later step, and its points
                        are a bonus.
                      type: boolean
                    points:
                      description: What a pass is worth. The default is 1, and a page carries none.
                      format: uint32
                      maximum: 1000.0
                      minimum: 0.0
                      nullable: true
                      type: integer
                    quiz:
                      description: "In place of `check`: choices that answer the question in `task`."
                      nullable: true
                      properties:
                        answer:
                          description: >-
                            The numbers of the right choices, from 1. With several, the learner must pick
                            all of them and no other. The gateway never sends this.
                          items:
                            format: uint32
                            minimum: 1.0
                            type: integer
                          maxItems: 20
                          minItems: 1
                          type: array
                        choices:
                          description: The choices, as Markdown.
                          items:
                            maxLength: 2000
                            minLength: 1
                            type: string
                          maxItems: 20
                          minItems: 2
                          type: array
                        tries:
                          description: >-
                            How often the learner may answer. The default is no limit. A quiz that is out
                            of tries locks no later step.
                          format: uint32
                          maximum: 100.0
                          minimum: 1.0
                          nullable: true
                          type: integer
                      required:
                      - answer
                      - choices
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .answer
                        message: must be among the choices, which count from 1
                        rule: self.answer.all(number, number <= size(self.choices))
                    setup:
                      description: >-
                        A bash script that runs as root in /root when the step opens, once per data
                        disk. At most 256 KiB.
                      maxLength: 262144
                      nullable: true
                      type: string
                    task:
                      description: Markdown that says what to do.
                      maxLength: 32768
                      type: string
                    timeout:
                      description: How long the check may run, at most 10m. The default is 60s.
                      maxLength: 32
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          must be a duration in hours, minutes and seconds, such as 45m or 1h30m (a day
                          is 24h)
                        rule: >-
                          self.matches(r'^([0-9]{1,5}(\.[0-9]{1,3})?h|[0-9]{1,6}(\.[0-9]{1,3})?m|[0-9]{1,8}s){1,3}$')
                      - message: must be at most 10m
                        rule: duration(self) <= duration('10m')
                    title:
                      description: The step's heading.
                      maxLength: 200
                      minLength: 1
                      type: string
                    verify:
                      description: "In place of `check`: a program that runs as its own process, by its #! line or else as bash. Exit 0 passes, and anything else is \"not yet\"."
                      maxLength: 65536
                      minLength: 1
                      nullable: true
                      type: string
                  required:
                  - id
                  - task
                  - title
                  type: object
                  x-kubernetes-validations:
                  - message: a step has at most one of check, verify and quiz
                    rule: "(has(self.check) ? 1 : 0) + (has(self.verify) ? 1 : 0) + (has(self.quiz) ? 1 : 0) <= 1"
                  - fieldPath: .points
                    message: a step with no check, verify or quiz is a page, which carries no points
                    rule: >-
                      has(self.check) || has(self.verify) || has(self.quiz) || !has(self.points) ||
                      self.points == 0
                maxItems: 50
                type: array
                x-kubernetes-validations:
                - message: each step needs an id of its own
                  rule: self.all(a, self.exists_one(b, a.id == b.id))
              title:
                description: The lab's name as learners see it.
                maxLength: 200
                type: string
              translations:
                description: >-
                  The lab's text in other languages. Whatever one leaves out is shown
                  untranslated.
                items:
                  properties:
                    description:
                      description: The line about the lab.
                      maxLength: 500
                      nullable: true
                      type: string
                    finish:
                      description: The last page, as Markdown.
                      maxLength: 32768
                      nullable: true
                      type: string
                    intro:
                      description: The intro, as Markdown.
                      maxLength: 32768
                      nullable: true
                      type: string
                    language:
                      description: The language, such as ja or pt-BR.
                      maxLength: 20
                      type: string
                      x-kubernetes-validations:
                      - message: must be a language tag such as ja or pt-BR
                        rule: self.matches(r'^[a-z]{2,3}(-[A-Za-z0-9]{2,8}){0,2}$')
                    note:
                      description: A line that is shown with the translation, such as who or what wrote it.
                      maxLength: 200
                      nullable: true
                      type: string
                    ports:
                      description: The titles of the lab's ports, in any order.
                      items:
                        properties:
                          machine:
                            description: Which of `machines` has the port. The default is the first.
                            maxLength: 20
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: "must be a machine name such as web-1: at most 20 lower-case letters, digits and '-', starting with a letter"
                              rule: self.matches(r'^[a-z]([a-z0-9-]*[a-z0-9])?$')
                          port:
                            description: A port on which something in the machine serves plain HTTP.
                            format: int32
                            maximum: 65535.0
                            minimum: 1.0
                            type: integer
                          title:
                            description: The name of its tab. The default is the port's number.
                            maxLength: 200
                            minLength: 1
                            nullable: true
                            type: string
                        required:
                        - port
                        type: object
                      maxItems: 10
                      type: array
                    steps:
                      description: The steps' text, in any order.
                      items:
                        properties:
                          choices:
                            description: All of a quiz's choices, as Markdown, in the quiz's own order.
                            items:
                              maxLength: 2000
                              minLength: 1
                              type: string
                            maxItems: 20
                            type: array
                          hint:
                            description: The hint, as Markdown.
                            maxLength: 32768
                            nullable: true
                            type: string
                          id:
                            description: The step's id.
                            maxLength: 63
                            type: string
                            x-kubernetes-validations:
                            - message: "must be a step id such as first-apply: lower-case letters, digits and '-', starting with a letter"
                              rule: self.matches(r'^[a-z]([a-z0-9-]*[a-z0-9])?$')
                          task:
                            description: The task, as Markdown.
                            maxLength: 32768
                            nullable: true
                            type: string
                          title:
                            description: The step's heading.
                            maxLength: 200
                            minLength: 1
                            nullable: true
                            type: string
                        required:
                        - id
                        type: object
                      maxItems: 50
                      type: array
                      x-kubernetes-list-map-keys:
                      - id
                      x-kubernetes-list-type: map
                    title:
                      description: The lab's title.
                      maxLength: 200
                      minLength: 1
                      nullable: true
                      type: string
                  required:
                  - language
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - language
                x-kubernetes-list-type: map
            type: object
            x-kubernetes-validations:
            - fieldPath: .files
              message: needs assets to copy from
              rule: "!has(self.files) || size(self.files) == 0 || has(self.assets)"
            - fieldPath: .steps
              message: names a machine that is not in `machines`
              rule: "!has(self.steps) || self.steps.all(it, !has(it.machine) || has(self.machines) && self.machines.exists(m, m.name == it.machine))"
            - fieldPath: .files
              message: names a machine that is not in `machines`
              rule: "!has(self.files) || self.files.all(it, !has(it.machine) || has(self.machines) && self.machines.exists(m, m.name == it.machine))"
            - fieldPath: .ports
              message: names a machine that is not in `machines`
              rule: "!has(self.ports) || self.ports.all(it, !has(it.machine) || has(self.machines) && self.machines.exists(m, m.name == it.machine))"
        required:
        - spec
        title: Lab
        type: object
    served: true
    storage: true
