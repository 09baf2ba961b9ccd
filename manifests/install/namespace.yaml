apiVersion: v1
kind: Namespace
metadata:
  name: labyard-system
  # It holds the key to every guest and link, so Argo CD and Flux must leave it when the application goes.
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    pod-security.kubernetes.io/enforce: restricted
