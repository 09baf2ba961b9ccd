# Takes away the operator's cluster-wide role. manifests/namespace gives it back in one namespace.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  # Emptied, because `kubectl apply` would leave an earlier install's binding in force if it were left out.
  - target: {kind: ClusterRoleBinding, name: labyard-operator}
    patch: |
      - {op: replace, path: /subjects, value: []}
  - target: {name: labyard-instructor, namespace: default, kind: ServiceAccount|RoleBinding}
    patch: |
      $patch: delete
      kind: Any
      metadata: {name: any}
