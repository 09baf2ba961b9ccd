apiVersion: v1
kind: Namespace
metadata:
  name: labyard-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
