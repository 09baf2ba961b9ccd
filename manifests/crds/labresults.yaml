# Generated from the types in crates/api by `make manifests`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: labresults.labyard.dev
spec:
  group: labyard.dev
  names:
    categories:
    - labyard
    kind: LabResult
    plural: labresults
    singular: labresult
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.lab
      name: Lab
      type: string
    - jsonPath: .spec.user
      name: User
      type: string
    - jsonPath: .spec.end.time
      name: Ended
      type: date
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Every attempt and override of the session of the same name, which owns it.
        properties:
          spec:
            description: What has happened in the session of the same name. Labyard writes it.
            properties:
              activity:
                description: Where that score goes, in case the class is deleted first.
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
              attempts:
                description: "Each step's first pass and the latest other checks, oldest first: at most 300, with 64 KiB of text."
                items:
                  properties:
                    expected:
                      description: What the grader expected, if it was not satisfied.
                      nullable: true
                      type: string
                    found:
                      description: What it found instead, or why it could not check.
                      nullable: true
                      type: string
                    grader:
                      description: >-
                        A digest of the script that was run, which shows whether two attempts had the
                        same grader.
                      type: string
                    id:
                      description: Tells it from every other attempt.
                      type: string
                    step:
                      description: The step's id.
                      type: string
                    time:
                      description: When the grader finished.
                      format: date-time
                      type: string
                    verdict:
                      description: Passed, NotYet, or CouldNotCheck, which is not counted.
                      enum:
                      - Passed
                      - NotYet
                      - CouldNotCheck
                      type: string
                  required:
                  - grader
                  - id
                  - step
                  - time
                  - verdict
                  type: object
                maxItems: 300
                type: array
              earlier:
                description: "How each step stood before the attempts that are listed: the oldest attempts as counts, and passes that were taken over."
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
              end:
                description: Set once the session has ended.
                nullable: true
                properties:
                  outOf:
                    description: The ids of the steps that its score is out of.
                    items:
                      type: string
                    nullable: true
                    type: array
                  reason:
                    description: The reason of its Ready condition.
                    type: string
                  score:
                    description: Its score at that time, such as 3/8.
                    nullable: true
                    type: string
                  time:
                    description: When the session ended.
                    format: date-time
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
                required:
                - reason
                - time
                type: object
              hasEarlierPasses:
                description: Whether `earlier` has the passes of the sessions that this one continues.
                type: boolean
              lab:
                description: The session's lab.
                maxLength: 253
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: "must be an object name: lower-case letters, digits, '-' and '.', with a letter or digit at each end"
                  rule: >-
                    self.matches(r'^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$')
              outOf:
                description: >-
                  The ids of the steps that the score was last out of, in case the Lab is gone
                  after a restore.
                items:
                  type: string
                nullable: true
                type: array
              overrides:
                description: >-
                  Instructors' decisions, oldest first, at most 100. The latest one about a step
                  stands.
                items:
                  properties:
                    by:
                      description: Who made it, as Kubernetes knows them.
                      maxLength: 256
                      type: string
                    reason:
                      description: Why.
                      maxLength: 500
                      minLength: 1
                      type: string
                    step:
                      description: The step's id.
                      type: string
                    time:
                      description: When it was made.
                      format: date-time
                      type: string
                    verdict:
                      description: Pass, Fail, or Undo, which leaves the step to its checks again.
                      enum:
                      - Pass
                      - Fail
                      - Undo
                      type: string
                  required:
                  - by
                  - reason
                  - step
                  - time
                  - verdict
                  type: object
                maxItems: 100
                type: array
              passback:
                description: The score that the learner's learning platform has, or is owed.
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
              revision:
                default: 0
                description: Rises with every change, except to `passback` and `activity`.
                format: int64
                type: integer
              user:
                description: The session's user.
                maxLength: 256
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
        title: LabResult
        type: object
    selectableFields:
    - jsonPath: .spec.user
    served: true
    storage: true
