# An HTTPRoute. Patch its host and its Gateway, as docs/install.md shows: the API server refuses the host's placeholder.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - httproute.yaml
