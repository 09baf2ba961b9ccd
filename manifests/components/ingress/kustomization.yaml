# An Ingress with TLS. Patch its host, as docs/install.md shows: the API server refuses the placeholder.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - ingress.yaml
