# Generated from the types in crates/api by `make manifests`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: labsessions.labyard.dev
spec:
  group: labyard.dev
  names:
    categories:
    - labyard
    kind: LabSession
    plural: labsessions
    shortNames:
    - session
    - sessions
    singular: labsession
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.lab
      name: Lab
      type: string
    - jsonPath: .spec.user
      name: User
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    - jsonPath: .status.score
      name: Score
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.vmName
      name: VM
      priority: 1
      type: string
    - jsonPath: .status.expiresAt
      name: Expires
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Message
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: One learner's virtual machine, and their grades.
        properties:
          spec:
            description: >-
              What the session should be. An empty spec gives the standard machine and no
              steps.
            properties:
              continues:
                description: >-
                  An ended session of the same user and lab, whose passes and kept disk this one
                  takes over. Immutable.
                maxLength: 253
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: "must be an object name: lower-case letters, digits, '-' and '.', with a letter or digit at each end"
                  rule: >-
                    self.matches(r'^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$')
              drift:
                description: What to do about hand edits to the session's objects.
                nullable: true
                properties:
                  ignore:
                    description: Differences to leave alone and not report.
                    items:
                      properties:
                        kind:
                          description: The kind of object.
                          enum:
                          - NetworkPolicy
                          - PersistentVolumeClaim
                          - Secret
                          - Service
                          - VirtualMachine
                          type: string
                        path:
                          description: >-
                            A field and all that is beneath it, such as spec.ports or /spec/ports. Omit it
                            for the whole object.
                          maxLength: 256
                          minLength: 1
                          nullable: true
                          type: string
                      required:
                      - kind
                      type: object
                    maxItems: 32
                    type: array
                  policy:
                    description: >-
                      Repair (the default) undoes hand edits, without ever restarting the guest.
                      Report only shows them in the InSync condition.
                    enum:
                    - Repair
                    - Report
                    - null
                    nullable: true
                    type: string
                type: object
              idleTimeout:
                description: Ends the session after this long without terminal input, a command or a check.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: >-
                    must be a duration in hours, minutes and seconds, such as 45m or 1h30m (a day
                    is 24h)
                  rule: >-
                    self.matches(r'^([0-9]{1,5}(\.[0-9]{1,3})?h|[0-9]{1,6}(\.[0-9]{1,3})?m|[0-9]{1,8}s){1,3}$')
                - message: must be at least 1s; omit it for no limit
                  rule: duration(self) >= duration('1s')
              lab:
                description: The Lab to work through, in this namespace. Immutable.
                maxLength: 253
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: "must be an object name: lower-case letters, digits, '-' and '.', with a letter or digit at each end"
                  rule: >-
                    self.matches(r'^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$')
              machine:
                description: >-
                  Changes to the Lab's machine. An omitted field keeps its default, and an empty
                  list means none. Immutable.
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
              machineRestarts:
                additionalProperties:
                  format: int32
                  type: integer
                description: "By a machine's name: raise this to restart that one alone. `restarts` restarts all of them."
                maxProperties: 5
                type: object
              protect:
                description: Refuses deleting, ending and resetting the session, and keeps it from expiring.
                nullable: true
                type: boolean
              reference:
                description: A backend's own id for the session, which replies and webhooks repeat.
                maxLength: 128
                nullable: true
                type: string
              resets:
                description: Raise this to replace the machine and its files with fresh ones. Grades stay.
                format: int32
                minimum: 0.0
                nullable: true
                type: integer
              restarts:
                description: >-
                  Raise this to shut the guest down and boot it again. A Persistent disk is kept,
                  and an Ephemeral one is lost.
                format: int32
                minimum: 0.0
                nullable: true
                type: integer
              reviews:
                description: >-
                  An ended session of the same user and lab, whose kept disk this one boots to be
                  looked at. It is never graded. Immutable.
                maxLength: 253
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: "must be an object name: lower-case letters, digits, '-' and '.', with a letter or digit at each end"
                  rule: >-
                    self.matches(r'^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$')
              state:
                description: >-
                  Running (the default); Stopped, which needs a Persistent disk; or Ended, which
                  is final, removes the machine and keeps the grades.
                enum:
                - Running
                - Stopped
                - Ended
                - null
                nullable: true
                type: string
              ttl:
                description: >-
                  How long the session lives from when it is first Ready, up to the Lab's
                  `lifetime.maxTtl`.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: >-
                    must be a duration in hours, minutes and seconds, such as 45m or 1h30m (a day
                    is 24h)
                  rule: >-
                    self.matches(r'^([0-9]{1,5}(\.[0-9]{1,3})?h|[0-9]{1,6}(\.[0-9]{1,3})?m|[0-9]{1,8}s){1,3}$')
                - message: must be at least 1s; omit it for no limit
                  rule: duration(self) >= duration('1s')
              user:
                description: Who the session is for, as any text. Immutable.
                maxLength: 256
                nullable: true
                type: string
            type: object
            x-kubernetes-validations:
            - fieldPath: .lab
              message: is immutable; create a new session to change it
              rule: "has(self.lab) ? has(oldSelf.lab) && self.lab == oldSelf.lab : !has(oldSelf.lab)"
            - fieldPath: .user
              message: is immutable; create a new session to change it
              rule: "has(self.user) ? has(oldSelf.user) && self.user == oldSelf.user : !has(oldSelf.user)"
            - fieldPath: .machine
              message: is immutable; create a new session to change it
              rule: "has(self.machine) ? has(oldSelf.machine) && self.machine == oldSelf.machine : !has(oldSelf.machine)"
            - fieldPath: .continues
              message: is immutable; create a new session to change it
              rule: "has(self.continues) ? has(oldSelf.continues) && self.continues == oldSelf.continues : !has(oldSelf.continues)"
            - fieldPath: .reviews
              message: is immutable; create a new session to change it
              rule: "has(self.reviews) ? has(oldSelf.reviews) && self.reviews == oldSelf.reviews : !has(oldSelf.reviews)"
            - fieldPath: .reviews
              message: cannot be set together with continues
              rule: "!has(self.continues) || !has(self.reviews)"
            - fieldPath: .state
              message: Ended is final; create a new session
              rule: oldSelf.?state.orValue('') != 'Ended' || self.?state.orValue('') == 'Ended'
            - fieldPath: .resets
              message: can only rise
              rule: self.?resets.orValue(0) >= oldSelf.?resets.orValue(0)
            - fieldPath: .restarts
              message: can only rise
              rule: self.?restarts.orValue(0) >= oldSelf.?restarts.orValue(0)
          status:
            description: What the session is now.
            nullable: true
            properties:
              attemptsOnEarlierDisks:
                additionalProperties:
                  format: int32
                  type: integer
                description: >-
                  By step id, its `attempts` when the machine last lost its files, to a reset or
                  with an Ephemeral disk's guest.
                type: object
              brokenCheck:
                description: The latest check, if its grader gave no verdict.
                nullable: true
                properties:
                  message:
                    description: What went wrong.
                    type: string
                  step:
                    description: The step's id.
                    type: string
                required:
                - message
                - step
                type: object
              classEndsAt:
                description: When the session's class ends, if it has one. No extension reaches past it.
                format: date-time
                nullable: true
                type: string
              conditions:
                description: >-
                  Ready (a learner can type now and every promised tool works), VMReady,
                  Provisioned, Isolated and InSync.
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
              console:
                description: >-
                  The last lines of the serial console, while they show why the guest's agent
                  does not answer.
                nullable: true
                type: string
              creditedUntil:
                description: >-
                  The end of the latest outage of the operator whose length has been added to
                  `ttlFrom`.
                format: date-time
                nullable: true
                type: string
              diskKeptUntil:
                description: Until when the ended session's Persistent disk is kept, for as long as it is.
                format: date-time
                nullable: true
                type: string
              diskUid:
                description: The UID of the volume claim that a persistent machine was first Ready with.
                nullable: true
                type: string
              endedAt:
                description: When the session ended.
                format: date-time
                nullable: true
                type: string
              expiresAt:
                description: >-
                  The earliest that the session can expire, by `ttl`, `idleTimeout` or its
                  class's end. Activity and extensions move it on.
                format: date-time
                nullable: true
                type: string
              expiryStops:
                description: Whether the session is only stopped at `expiresAt`, by its Lab's `onIdle`.
                type: boolean
              failedAt:
                description: When the session became Failed, for as long as it is.
                format: date-time
                nullable: true
                type: string
              guestsLost:
                description: How many times a ready guest has been lost to a poweroff, a crash or its node.
                format: int32
                nullable: true
                type: integer
              hasEarlierPasses:
                description: >-
                  Whether `steps` has the passes of the sessions that this one continues or
                  reviews.
                type: boolean
              inUse:
                description: >-
                  Whether the current machine may hold a learner's work. Only `resets`, `state`
                  and expiry remove such a machine.
                nullable: true
                type: boolean
              inventory:
                description: The versions and images that the guest itself reported.
                nullable: true
                properties:
                  capabilities:
                    description: What the guest's agent can do that the first agents could not.
                    items:
                      type: string
                    type: array
                  docker:
                    description: The Docker engine's version.
                    nullable: true
                    type: string
                  images:
                    description: The seeded images.
                    items:
                      properties:
                        digest:
                          description: What that name meant when it was pulled.
                          type: string
                        name:
                          description: The image as the machine names it.
                          type: string
                      required:
                      - digest
                      - name
                      type: object
                    type: array
                  kernel:
                    description: The kernel's release.
                    nullable: true
                    type: string
                  openTofu:
                    description: OpenTofu's version.
                    nullable: true
                    type: string
                  os:
                    description: The operating system.
                    type: string
                  providers:
                    description: The providers in the offline mirror.
                    items:
                      properties:
                        source:
                          description: The provider's namespace and type.
                          type: string
                        version:
                          description: Its version.
                          type: string
                      required:
                      - source
                      - version
                      type: object
                    type: array
                  substitutes:
                    description: What stands in for something that the machine asked for.
                    items:
                      type: string
                    type: array
                  tools:
                    additionalProperties:
                      type: string
                    description: The versions of the other tools.
                    type: object
                  wholeDisk:
                    description: >-
                      Whether a Persistent disk keeps the whole system. Otherwise it keeps /root and
                      Docker's data.
                    type: boolean
                required:
                - os
                type: object
              lifetime:
                description: >-
                  The Lab's `lifetime` as it was last seen, which stays in force while the Lab is
                  missing.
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
                  The machine with every default filled in. Edits to the Lab leave it alone,
                  unless a session that was never Ready is reset.
                nullable: true
                properties:
                  cpu:
                    description: Virtual CPUs.
                    format: int32
                    type: integer
                  disk:
                    description: The data disk.
                    properties:
                      size:
                        description: The disk's capacity.
                        maxLength: 16
                        type: string
                        x-kubernetes-validations:
                        - message: must be a size with a unit, such as 512Mi or 10Gi
                          rule: self.matches(r'^[0-9]{1,10}(\.[0-9]{1,3})?(Ki|Mi|Gi|Ti|k|M|G|T)$')
                      storageClass:
                        description: The storage class of a Persistent disk.
                        maxLength: 253
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: "must be an object name: lower-case letters, digits, '-' and '.', with a letter or digit at each end"
                          rule: >-
                            self.matches(r'^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$')
                      type:
                        description: Whether the disk outlives the guest.
                        enum:
                        - Ephemeral
                        - Persistent
                        type: string
                    required:
                    - size
                    - type
                    type: object
                  egress:
                    description: What the guest may reach once it is ready.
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
                    description: The containerDisk that is booted.
                    maxLength: 255
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        must be an image reference such as nginx:1.27-alpine or
                        registry.example.com/team/app@sha256:...
                      rule: >-
                        self.matches(r'^([a-zA-Z0-9][a-zA-Z0-9.-]*(:[0-9]+)?/)?[a-z0-9]+((\.|__?|-+|/)[a-z0-9]+)*(:[a-zA-Z0-9_][a-zA-Z0-9_.-]*)?(@sha256:[a-f0-9]{64})?$')
                  imagePullSecret:
                    description: The Secret with credentials for pulling `image`.
                    maxLength: 253
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: "must be an object name: lower-case letters, digits, '-' and '.', with a letter or digit at each end"
                      rule: >-
                        self.matches(r'^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$')
                  images:
                    description: The seeded container images.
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
                    type: array
                  install:
                    description: The author's own provisioning script.
                    nullable: true
                    type: string
                  memory:
                    description: The guest's memory.
                    maxLength: 16
                    type: string
                    x-kubernetes-validations:
                    - message: must be a size with a unit, such as 512Mi or 10Gi
                      rule: self.matches(r'^[0-9]{1,10}(\.[0-9]{1,3})?(Ki|Mi|Gi|Ti|k|M|G|T)$')
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: Labels that the VM's node must have.
                    type: object
                  openTofu:
                    description: The OpenTofu release.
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
                    description: The extra packages.
                    items:
                      maxLength: 100
                      type: string
                      x-kubernetes-validations:
                      - message: "must be a package name such as postgresql-client: lower-case letters, digits, '+', '-' and '.'"
                        rule: self.matches(r'^[a-z0-9][a-z0-9+.-]*[a-z0-9+]$')
                    maxItems: 100
                    type: array
                  privateNetwork:
                    description: Whether it is one of a Lab's `machines`, and so has the private network's port.
                    type: boolean
                  providers:
                    description: The providers in the offline mirror.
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
                    type: array
                  tools:
                    description: The tools, if they are not the standard machine's.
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
                required:
                - cpu
                - disk
                - egress
                - image
                - images
                - memory
                - openTofu
                - packages
                - providers
                type: object
              machines:
                description: >-
                  Each machine of a Lab that lists `machines`. The fields above that describe one
                  machine describe the first.
                items:
                  description: >-
                    One of a session's machines. Fields mean what those of the same name in the
                    session's status do.
                  properties:
                    address:
                      description: Its address on the session's private network.
                      format: ipv4
                      type: string
                    console:
                      description: >-
                        The last lines of its serial console, while they show why its agent does not
                        answer.
                      nullable: true
                      type: string
                    diskUid:
                      description: The UID of the volume claim that it was first Ready with.
                      nullable: true
                      type: string
                    guestsLost:
                      description: How many times its ready guest has been lost.
                      format: int32
                      nullable: true
                      type: integer
                    inventory:
                      description: The versions and images that its guest reported.
                      nullable: true
                      properties:
                        capabilities:
                          description: What the guest's agent can do that the first agents could not.
                          items:
                            type: string
                          type: array
                        docker:
                          description: The Docker engine's version.
                          nullable: true
                          type: string
                        images:
                          description: The seeded images.
                          items:
                            properties:
                              digest:
                                description: What that name meant when it was pulled.
                                type: string
                              name:
                                description: The image as the machine names it.
                                type: string
                            required:
                            - digest
                            - name
                            type: object
                          type: array
                        kernel:
                          description: The kernel's release.
                          nullable: true
                          type: string
                        openTofu:
                          description: OpenTofu's version.
                          nullable: true
                          type: string
                        os:
                          description: The operating system.
                          type: string
                        providers:
                          description: The providers in the offline mirror.
                          items:
                            properties:
                              source:
                                description: The provider's namespace and type.
                                type: string
                              version:
                                description: Its version.
                                type: string
                            required:
                            - source
                            - version
                            type: object
                          type: array
                        substitutes:
                          description: What stands in for something that the machine asked for.
                          items:
                            type: string
                          type: array
                        tools:
                          additionalProperties:
                            type: string
                          description: The versions of the other tools.
                          type: object
                        wholeDisk:
                          description: >-
                            Whether a Persistent disk keeps the whole system. Otherwise it keeps /root and
                            Docker's data.
                          type: boolean
                      required:
                      - os
                      type: object
                    machine:
                      description: The machine with every default filled in.
                      properties:
                        cpu:
                          description: Virtual CPUs.
                          format: int32
                          type: integer
                        disk:
                          description: The data disk.
                          properties:
                            size:
                              description: The disk's capacity.
                              maxLength: 16
                              type: string
                              x-kubernetes-validations:
                              - message: must be a size with a unit, such as 512Mi or 10Gi
                                rule: self.matches(r'^[0-9]{1,10}(\.[0-9]{1,3})?(Ki|Mi|Gi|Ti|k|M|G|T)$')
                            storageClass:
                              description: The storage class of a Persistent disk.
                              maxLength: 253
                              nullable: true
                              type: string
                              x-kubernetes-validations:
                              - message: "must be an object name: lower-case letters, digits, '-' and '.', with a letter or digit at each end"
                                rule: >-
                                  self.matches(r'^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$')
                            type:
                              description: Whether the disk outlives the guest.
                              enum:
                              - Ephemeral
                              - Persistent
                              type: string
                          required:
                          - size
                          - type
                          type: object
                        egress:
                          description: What the guest may reach once it is ready.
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
                          description: The containerDisk that is booted.
                          maxLength: 255
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              must be an image reference such as nginx:1.27-alpine or
                              registry.example.com/team/app@sha256:...
                            rule: >-
                              self.matches(r'^([a-zA-Z0-9][a-zA-Z0-9.-]*(:[0-9]+)?/)?[a-z0-9]+((\.|__?|-+|/)[a-z0-9]+)*(:[a-zA-Z0-9_][a-zA-Z0-9_.-]*)?(@sha256:[a-f0-9]{64})?$')
                        imagePullSecret:
                          description: The Secret with credentials for pulling `image`.
                          maxLength: 253
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: "must be an object name: lower-case letters, digits, '-' and '.', with a letter or digit at each end"
                            rule: >-
                              self.matches(r'^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$')
                        images:
                          description: The seeded container images.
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
                          type: array
                        install:
                          description: The author's own provisioning script.
                          nullable: true
                          type: string
                        memory:
                          description: The guest's memory.
                          maxLength: 16
                          type: string
                          x-kubernetes-validations:
                          - message: must be a size with a unit, such as 512Mi or 10Gi
                            rule: self.matches(r'^[0-9]{1,10}(\.[0-9]{1,3})?(Ki|Mi|Gi|Ti|k|M|G|T)$')
                        nodeSelector:
                          additionalProperties:
                            type: string
                          description: Labels that the VM's node must have.
                          type: object
                        openTofu:
                          description: The OpenTofu release.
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
                          description: The extra packages.
                          items:
                            maxLength: 100
                            type: string
                            x-kubernetes-validations:
                            - message: "must be a package name such as postgresql-client: lower-case letters, digits, '+', '-' and '.'"
                              rule: self.matches(r'^[a-z0-9][a-z0-9+.-]*[a-z0-9+]$')
                          maxItems: 100
                          type: array
                        privateNetwork:
                          description: Whether it is one of a Lab's `machines`, and so has the private network's port.
                          type: boolean
                        providers:
                          description: The providers in the offline mirror.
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
                          type: array
                        tools:
                          description: The tools, if they are not the standard machine's.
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
                      required:
                      - cpu
                      - disk
                      - egress
                      - image
                      - images
                      - memory
                      - openTofu
                      - packages
                      - providers
                      type: object
                    message:
                      description: The same for people.
                      nullable: true
                      type: string
                    name:
                      description: Its name in the Lab.
                      maxLength: 20
                      type: string
                      x-kubernetes-validations:
                      - message: "must be a machine name such as web-1: at most 20 lower-case letters, digits and '-', starting with a letter"
                        rule: self.matches(r'^[a-z]([a-z0-9-]*[a-z0-9])?$')
                    observedRestarts:
                      description: Its entry in `spec.machineRestarts` for which the guest has been shut down.
                      format: int32
                      nullable: true
                      type: integer
                    phase:
                      description: >-
                        Ready once a learner can type on it, which they can while another machine
                        restarts.
                      enum:
                      - Pending
                      - Starting
                      - Provisioning
                      - Ready
                      - Stopped
                      - Ended
                      - Failed
                      - null
                      nullable: true
                      type: string
                    readyDisk:
                      description: The UID of the volume claim that it was last Ready with.
                      nullable: true
                      type: string
                    readyGuest:
                      description: The UID of its running VirtualMachineInstance, once that has been Ready.
                      nullable: true
                      type: string
                    readySince:
                      description: Since when it has been Ready without a break.
                      format: date-time
                      nullable: true
                      type: string
                    reason:
                      description: Why it is in that phase, as one of the Ready condition's reasons.
                      nullable: true
                      type: string
                    serviceName:
                      description: The Service in front of it.
                      nullable: true
                      type: string
                    stages:
                      description: Its provisioning stages and setup, as the guest last reported them.
                      items:
                        properties:
                          log:
                            description: The end of the log of a stage that failed or ran out of time.
                            nullable: true
                            type: string
                          millis:
                            description: How long the stage took, in milliseconds.
                            format: int64
                            nullable: true
                            type: integer
                          name:
                            description: "On the standard machine: disk, docker, opentofu, providers, images, self-test or setup."
                            type: string
                          state:
                            description: Pending, Running, Succeeded or Failed.
                            enum:
                            - Pending
                            - Running
                            - Succeeded
                            - Failed
                            type: string
                        required:
                        - name
                        - state
                        type: object
                      type: array
                    start:
                      description: Warm if it came from a pool, else Cold.
                      enum:
                      - Cold
                      - Warm
                      - null
                      nullable: true
                      type: string
                    vmName:
                      description: >-
                        Its VirtualMachine. Its Secret, Service, policy and volume claim have the same
                        name.
                      nullable: true
                      type: string
                  required:
                  - address
                  - machine
                  - name
                  type: object
                maxItems: 5
                type: array
              notifications:
                description: What the configured webhooks are owed, and which of them have taken it.
                items:
                  properties:
                    deliveredTo:
                      description: The webhooks that have taken it.
                      items:
                        type: string
                      type: array
                    key:
                      description: "Tells notifications of one type apart: a step's id, the reset count of a machine, or the count of overrides."
                      type: string
                    reason:
                      description: Why the session failed or ended.
                      nullable: true
                      type: string
                    score:
                      description: The score at the time.
                      nullable: true
                      type: string
                    time:
                      description: When it happened.
                      format: date-time
                      type: string
                    type:
                      description: What happened.
                      enum:
                      - session.ready
                      - session.failed
                      - session.ended
                      - step.passed
                      - lab.completed
                      - score.overridden
                      type: string
                  required:
                  - time
                  - type
                  type: object
                type: array
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              observedResets:
                description: The `spec.resets` that the current machine belongs to.
                format: int32
                nullable: true
                type: integer
              observedRestarts:
                description: The `spec.restarts` for which the guest has been shut down.
                format: int32
                nullable: true
                type: integer
              outOf:
                description: "The ids of the steps that the score is out of: the Lab's, as they were when the session ended."
                items:
                  type: string
                nullable: true
                type: array
              overrides:
                description: How many overrides have been made, undone ones included.
                format: int32
                nullable: true
                type: integer
              passback:
                description: >-
                  The score that the learner's learning platform has, or is owed, as the
                  LabResult has it.
                nullable: true
                properties:
                  column:
                    description: A digest of the grade column's address. A new column is owed the score again.
                    type: string
                  covers:
                    description: How much of this session's result the score takes in.
                    properties:
                      overrides:
                        description: Overrides, undone ones included.
                        format: uint32
                        minimum: 0.0
                        type: integer
                      passes:
                        description: Steps that count as passed.
                        format: uint32
                        minimum: 0.0
                        type: integer
                    required:
                    - overrides
                    - passes
                    type: object
                  failures:
                    description: How many attempts in a row have failed.
                    format: uint32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  finished:
                    description: Whether they had no required step left to do.
                    type: boolean
                  problem:
                    description: Why the platform does not have it.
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
                  retryAt:
                    description: When it is tried again.
                    format: date-time
                    nullable: true
                    type: string
                  score:
                    description: The member's score over all their sessions, such as 3/8.
                    type: string
                  sentAt:
                    description: When it was last sent, which is also its timestamp on the platform.
                    format: date-time
                    nullable: true
                    type: string
                  state:
                    description: >-
                      Owed, Delivered, Refused (not tried again unasked), or Superseded by a later
                      session's.
                    enum:
                    - Owed
                    - Delivered
                    - Refused
                    - Superseded
                    type: string
                required:
                - column
                - covers
                - score
                - state
                type: object
              phase:
                description: A one-word summary for people. Programs should wait for the Ready condition.
                enum:
                - Pending
                - Starting
                - Provisioning
                - Ready
                - Stopped
                - Ended
                - Failed
                - null
                nullable: true
                type: string
              privateNetwork:
                description: >-
                  The network among `machines`, once all of them have passed their isolation
                  tests.
                nullable: true
                properties:
                  endpoints:
                    description: The address of each machine's Service.
                    items:
                      type: string
                    maxItems: 5
                    type: array
                  generation:
                    description: >-
                      Rises whenever `guests` or `endpoints` changes, and every machine then joins
                      again.
                    format: int32
                    type: integer
                  guests:
                    description: >-
                      The UID of each machine's VirtualMachineInstance. The network's policy opens
                      its port to these alone.
                    items:
                      type: string
                    maxItems: 5
                    type: array
                  joined:
                    description: >-
                      Whether all of them have joined at this generation, and are still the session's
                      guests.
                    type: boolean
                required:
                - endpoints
                - generation
                - guests
                type: object
              readyAt:
                description: >-
                  When the session was first Ready. `ttl` counts from here, unless `ttlFrom` is
                  set.
                format: date-time
                nullable: true
                type: string
              readyDisk:
                description: >-
                  The UID of the volume claim that it was last Ready with. The Lab's setup never
                  runs on that disk again.
                nullable: true
                type: string
              readyGuest:
                description: The UID of the running VirtualMachineInstance, once it has been Ready.
                nullable: true
                type: string
              resultRevision:
                description: The revision of the LabResult that the grades here summarise.
                format: int64
                nullable: true
                type: integer
              score:
                description: >-
                  Points out of those of the Lab's required steps, such as 3/8. Once the session
                  has ended, only an override changes it.
                nullable: true
                type: string
              serviceName:
                description: The Service in front of the grading port.
                nullable: true
                type: string
              stages:
                description: The provisioning stages and the lab's setup, as the guest last reported them.
                items:
                  properties:
                    log:
                      description: The end of the log of a stage that failed or ran out of time.
                      nullable: true
                      type: string
                    millis:
                      description: How long the stage took, in milliseconds.
                      format: int64
                      nullable: true
                      type: integer
                    name:
                      description: "On the standard machine: disk, docker, opentofu, providers, images, self-test or setup."
                      type: string
                    state:
                      description: Pending, Running, Succeeded or Failed.
                      enum:
                      - Pending
                      - Running
                      - Succeeded
                      - Failed
                      type: string
                  required:
                  - name
                  - state
                  type: object
                type: array
              start:
                description: Warm if the machine came from a pool, else Cold.
                enum:
                - Cold
                - Warm
                - null
                nullable: true
                type: string
              startedAt:
                description: >-
                  When the latest start, resume, restart or recovery began. The start deadline
                  counts from here.
                format: date-time
                nullable: true
                type: string
              steps:
                description: >-
                  The result of each step that has been checked. Only deleting the session
                  removes them.
                items:
                  properties:
                    attempts:
                      description: How many checks gave a verdict.
                      format: int32
                      type: integer
                    earlierTries:
                      description: "For a quiz with a limit: the tries that were used in the sessions that this one continues."
                      format: int32
                      nullable: true
                      type: integer
                    earnedAt:
                      description: "While it is overridden: when a check first passed it, which counts again if the override is undone."
                      format: date-time
                      nullable: true
                      type: string
                    id:
                      description: The step's id.
                      type: string
                    message:
                      description: What the last check expected and found, until the step passes.
                      nullable: true
                      type: string
                    overridden:
                      description: Whether `passed` is an instructor's decision, which no check changes.
                      type: boolean
                    passed:
                      description: Whether the step has ever passed. Only an override revokes a pass.
                      type: boolean
                    passedAt:
                      description: When the step first passed.
                      format: date-time
                      nullable: true
                      type: string
                  required:
                  - attempts
                  - id
                  - passed
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - id
                x-kubernetes-list-type: map
              timeline:
                description: When the guest reached each point of the latest start.
                properties:
                  answeredAt:
                    description: When its agent first answered.
                    format: date-time
                    nullable: true
                    type: string
                  downloadedAt:
                    description: When it had made its last download.
                    format: date-time
                    nullable: true
                    type: string
                  isolatedAt:
                    description: When it passed the isolation test.
                    format: date-time
                    nullable: true
                    type: string
                  provisionedAt:
                    description: When its last stage succeeded.
                    format: date-time
                    nullable: true
                    type: string
                type: object
              ttlFrom:
                description: >-
                  When `ttl` counts from instead, if the session's class starts after that, or an
                  outage of the operator has been made up for.
                format: date-time
                nullable: true
                type: string
              vmName:
                description: >-
                  The session's VirtualMachine. Its Secret, Service, policy and volume claim have
                  the same name.
                nullable: true
                type: string
              weights:
                description: The steps in `outOf` that are optional or not worth one point.
                items:
                  description: How a step counts.
                  properties:
                    id:
                      description: The step's id.
                      type: string
                    optional:
                      description: Whether the points are a bonus.
                      type: boolean
                    points:
                      description: What a pass is worth.
                      format: uint32
                      minimum: 0.0
                      type: integer
                  required:
                  - id
                  - points
                  type: object
                type: array
            type: object
        required:
        - spec
        title: LabSession
        type: object
        x-kubernetes-validations:
        - fieldPath: .spec.state
          message: >-
            stopping would lose the learner's files; only a session with machine.disk.type
            Persistent can be stopped
          rule: >-
            self.spec.?state.orValue('') != 'Stopped' || has(self.spec.lab) ||
            self.?status.machine.disk.type.orValue('') == 'Persistent' ||
            self.spec.?machine.disk.type.orValue('') == 'Persistent'
        - fieldPath: .spec.state
          message: >-
            stopping would lose the learner's files; only a session with machine.disk.type
            Persistent can be stopped
          rule: >-
            self.spec.?state.orValue('') != 'Stopped' || oldSelf.spec.?state.orValue('') ==
            'Stopped' || self.?status.machine.disk.type.orValue('Persistent') ==
            'Persistent' && (!has(self.status) || !has(self.status.machines) ||
            self.status.machines.all(m, m.machine.disk.type == 'Persistent'))
    selectableFields:
    - jsonPath: .spec.lab
    - jsonPath: .spec.user
    served: true
    storage: true
    subresources:
      status: {}
