# The whole installation, for `kubectl apply -k manifests`. Name your image here, and put settings in config.yaml.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
images:
  - name: labyard
    newName: labyard
resources:
  - crds/labclasses.yaml
  - crds/labpools.yaml
  - crds/labs.yaml
  - crds/labsessions.yaml
  - install/namespace.yaml
  - install
configMapGenerator:
  - name: labyard
    namespace: labyard-system
    files: [config.yaml]
    options: {disableNameSuffixHash: true}
# The operator reads its settings when it starts, so a change to them must replace the pods.
replacements:
  - source: {kind: ConfigMap, name: labyard, fieldPath: "data.[config.yaml]"}
    targets:
      - select: {kind: Deployment, name: labyard}
        fieldPaths: ["spec.template.metadata.annotations.[labyard.dev/settings]"]
