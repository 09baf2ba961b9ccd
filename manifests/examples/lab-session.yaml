# A session of a lab, for one learner.
apiVersion: labyard.dev/v1
kind: LabSession
metadata:
  name: first-lab
spec:
  lab: iac-plan
  user: you@example.com
