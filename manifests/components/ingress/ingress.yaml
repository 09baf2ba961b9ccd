# Generated from charts/labyard by `make manifests`.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: labyard
  namespace: labyard-system
spec:
  # Links and tokens are bearer credentials, so there is no form without TLS.
  tls:
    - hosts: ["YOUR-HOST"]
      secretName: "labyard-tls"
  rules:
    - host: "YOUR-HOST"
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: labyard, port: {name: gateway}}
