# The smallest session: the standard machine, and no steps.
apiVersion: labyard.dev/v1
kind: LabSession
metadata:
  name: alice
spec: {}
