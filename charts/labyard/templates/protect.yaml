apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: labyard-protect
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [labyard.dev]
        apiVersions: ["*"]
        resources: [labsessions]
        operations: [UPDATE, DELETE]
  matchConditions:
    - name: protected
      expression: has(oldObject.spec.protect) && oldObject.spec.protect
  validations:
    # Without the exception, deleting a namespace would hang on its protected sessions.
    - expression: request.operation != 'DELETE' || namespaceObject.status.phase == 'Terminating'
      message: the session is protected; set spec.protect to false before deleting it
      reason: Forbidden
    - expression: >-
        request.operation != 'UPDATE' || object.spec.?state.orValue('') != 'Ended'
        || oldObject.spec.?state.orValue('') == 'Ended'
      message: the session is protected; set spec.protect to false before ending it
      reason: Forbidden
    - expression: request.operation != 'UPDATE' || object.spec.?resets.orValue(0) == oldObject.spec.?resets.orValue(0)
      message: the session is protected; set spec.protect to false before resetting it
      reason: Forbidden
    - expression: >-
        request.operation != 'UPDATE' || object.spec.?restarts.orValue(0) == oldObject.spec.?restarts.orValue(0)
        || oldObject.?status.machine.disk.type.orValue('Persistent') == 'Persistent'
      message: the session is protected, and a restart would lose its Ephemeral disk; set spec.protect to false first
      reason: Forbidden
    - expression: >-
        request.operation != 'UPDATE' || oldObject.?status.machines.orValue([]).all(m,
        m.machine.disk.type == 'Persistent'
        || object.spec.?restarts.orValue(0) == oldObject.spec.?restarts.orValue(0)
        && object.spec.?machineRestarts[?m.name].orValue(0) <= oldObject.spec.?machineRestarts[?m.name].orValue(0))
      message: the session is protected, and a restart would lose a machine's Ephemeral disk; set spec.protect to false first
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: labyard-protect
spec:
  policyName: labyard-protect
  validationActions: [Deny]
