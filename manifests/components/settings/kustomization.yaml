# The operator reads its settings when it starts, so a change to them must replace the pods.
# Name this in any kustomization that writes the ConfigMap.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
replacements:
  - source: {kind: ConfigMap, name: labyard, fieldPath: "data.[config.yaml]"}
    targets:
      - select: {kind: Deployment, name: labyard}
        fieldPaths: ["spec.template.metadata.annotations.[labyard.dev/settings]"]
