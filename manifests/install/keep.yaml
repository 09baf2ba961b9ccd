# Generated from charts/labyard by `make manifests`.
# Deleting a CRD deletes every session and grade, and deleting the namespace loses the key to every guest.
# So `kubectl delete -k manifests` is refused both, and removes only the operator.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: labyard-keep
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [apiextensions.k8s.io]
        apiVersions: [v1]
        resources: [customresourcedefinitions]
        resourceNames: [labs.labyard.dev, labsessions.labyard.dev, labpools.labyard.dev, labclasses.labyard.dev, labresults.labyard.dev, ltiregistrations.labyard.dev]
        operations: [DELETE]
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [namespaces]
        resourceNames: [labyard-system]
        operations: [DELETE]
  validations:
    - expression: "false"
      message: sessions and grades depend on this; to erase them, uninstall Labyard first and then delete it again
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: labyard-keep
spec:
  policyName: labyard-keep
  validationActions: [Deny]
