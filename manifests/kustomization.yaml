# The whole installation, for `kubectl apply -k manifests`. Name your image here, and put settings in config.yaml.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
images:
  - name: labyard
    newName: labyard
resources:
  - crds/labclasses.yaml
  - crds/labpools.yaml
  - crds/labresults.yaml
  - crds/labs.yaml
  - crds/labsessions.yaml
  - crds/ltiregistrations.yaml
  - install/namespace.yaml
  - install
configMapGenerator:
  - name: labyard
    namespace: labyard-system
    files: [config.yaml]
    options: {disableNameSuffixHash: true}
components:
  - components/settings
