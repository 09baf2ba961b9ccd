# Each comment here also describes its value in docs/install.md.
image:
  # Where `make image` pushed the operator.
  repository: labyard
  # The image's tag, if not the chart's version.
  tag: ""
  # Secrets in labyard-system with credentials for pulling it.
  pullSecrets: []
# One replica reconciles, and all of them serve the gateway.
replicas: 2
# The operator's requests and limits.
resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {memory: 512Mi}}
gateway:
  # Runs the gateway as a Deployment of its own, and sends the Service's port 7470 there. Its pods have the operator's other values.
  enabled: false
  # How many pods that Deployment has.
  replicas: 2
  # Their requests and limits.
  resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 512Mi}}
# Labels that the operator's nodes must have.
nodeSelector: {}
# Taints that the operator's nodes may have.
tolerations: []
# The PriorityClass of the operator's pods.
priorityClassName: ""
# Annotations for the operator's pods, such as those that make Prometheus scrape port 7473.
podAnnotations: {}
# How the operator writes its log.
logFormat: text
proxy:
  # The URL of an HTTP proxy for the operator's own requests, such as webhooks. Guests use `config.proxy`.
  url: ""
  # Hosts and ranges that are reached without it, separated by commas.
  except: .svc,.cluster.local
ingress:
  # The gateway's public host name. Setting it makes an Ingress, and is the default for `links.publicUrl`.
  host: ""
  # The IngressClass, if not the cluster's default.
  className: ""
  # The Secret in labyard-system with the host's certificate.
  tlsSecret: labyard-tls
  # Annotations for the Ingress, such as a certificate issuer. They override the chart's own, for timeouts and body size.
  annotations: {}
httpRoute:
  # The gateway's public host name. Setting it makes an HTTPRoute, and is the default for `links.publicUrl` if there is no Ingress.
  host: ""
  # The Gateway that the route joins. Required with a host.
  gateway: ""
  # That Gateway's namespace.
  gatewayNamespace: labyard-system
  # That Gateway's listener, which must have TLS for the host.
  listener: https
previews:
  # A domain for previews alone. Setting it adds all its subdomains to the Ingress or the HTTPRoute, and is the default for `config.previews.domain`.
  domain: ""
  # For the Ingress, the Secret in labyard-system with the wildcard certificate.
  tlsSecret: labyard-previews-tls
  # For the HTTPRoute, the Gateway's listener that has TLS for the wildcard.
  listener: previews
# The operator's settings.
config: {}
