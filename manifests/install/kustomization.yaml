# What uninstalling removes. The namespace is left out: it holds the key to every guest and link.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - keep.yaml
  - operator.yaml
  - protect.yaml
  - rbac.yaml
  - roles.yaml
