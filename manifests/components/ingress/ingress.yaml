# Generated from charts/labyard by `make manifests`.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: labyard
  namespace: labyard-system
  annotations:
    haproxy.router.openshift.io/timeout: 1h
    nginx.ingress.kubernetes.io/proxy-body-size: 1024m
    nginx.ingress.kubernetes.io/proxy-read-timeout: "3600"
    nginx.ingress.kubernetes.io/proxy-request-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-send-timeout: "3600"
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
