# Generated from charts/labyard by `make manifests`.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: labyard
  namespace: labyard-system
spec:
  # Links and tokens are bearer credentials, so it joins one listener, which must have TLS.
  parentRefs:
    - name: "YOUR-GATEWAY"
      namespace: "labyard-system"
      sectionName: "https"
  hostnames: ["YOUR-HOST"]
  rules:
    - backendRefs:
        - {name: labyard, port: 7470}
      # No limit. Envoy's default ends every request after 15 s, an event stream included.
      timeouts: {request: 0s}
