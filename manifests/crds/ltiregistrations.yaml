# Generated from the types in crates/api by `make manifests`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: ltiregistrations.labyard.dev
spec:
  group: labyard.dev
  names:
    categories:
    - labyard
    kind: LtiRegistration
    plural: ltiregistrations
    singular: ltiregistration
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.platform.issuer
      name: Issuer
      type: string
    - jsonPath: .spec.platform.clientId
      name: Client
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          Lets a learning platform launch this namespace's labs by LTI 1.3, and receive
          their scores.
        properties:
          spec:
            description: A platform whose users may take this namespace's labs.
            properties:
              frameOrigins:
                description: >-
                  Sites that may show the pages in a frame, besides those of `issuer` and
                  `authUrl`.
                items:
                  maxLength: 270
                  type: string
                  x-kubernetes-validations:
                  - message: "must be an origin such as https://labs.example.com: in lower case, with no path and no final '/'"
                    rule: >-
                      self.matches(r'^https?://([a-z0-9]([a-z0-9.-]*[a-z0-9])?|\[[0-9a-f:.]+\])(:[0-9]{1,5})?$')
                maxItems: 8
                type: array
              invitation:
                description: >-
                  What `labyard lti invite` left for Dynamic Registration. It is removed when it
                  is used.
                nullable: true
                properties:
                  expiresAt:
                    description: When the address stops working.
                    format: date-time
                    type: string
                  sha256:
                    description: Of the secret in the invitation's address.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: "must be a SHA-256 checksum: 64 lower-case hexadecimal digits"
                      rule: self.matches(r'^[a-f0-9]{64}$')
                required:
                - expiresAt
                - sha256
                type: object
              keyRotations:
                description: >-
                  Raise this for a new signing key. It is published for an hour before it signs
                  anything.
                format: int32
                minimum: 0.0
                nullable: true
                type: integer
              platform:
                description: The platform's values. Dynamic Registration fills them in.
                nullable: true
                properties:
                  authUrl:
                    description: Where browsers are sent to be authenticated.
                    maxLength: 2048
                    pattern: ^https?://
                    type: string
                  clientId:
                    description: The ID that it gave Labyard.
                    maxLength: 255
                    minLength: 1
                    type: string
                  deployments:
                    description: >-
                      The deployments that may launch. If there is none, the first to launch is
                      written here.
                    items:
                      maxLength: 255
                      minLength: 1
                      type: string
                    maxItems: 1000
                    type: array
                  issuer:
                    description: The `iss` of its tokens, which Moodle calls the platform ID.
                    maxLength: 2048
                    minLength: 1
                    type: string
                  jwksUrl:
                    description: Where its public keys are.
                    maxLength: 2048
                    pattern: ^https?://
                    type: string
                  tokenAudience:
                    description: The `aud` of a request for an access token, if that is not `tokenUrl`.
                    maxLength: 2048
                    minLength: 1
                    nullable: true
                    type: string
                  tokenUrl:
                    description: Where it gives out access tokens.
                    maxLength: 2048
                    pattern: ^https?://
                    type: string
                required:
                - authUrl
                - clientId
                - issuer
                - jwksUrl
                - tokenUrl
                type: object
            type: object
        required:
        - spec
        title: LtiRegistration
        type: object
        x-kubernetes-validations:
        - message: the name is part of each user's, so it may have at most 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
