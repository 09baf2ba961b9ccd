# What a confined install needs in each of its namespaces. Name this in a kustomization that sets `namespace`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - access.yaml
