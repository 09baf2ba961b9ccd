# Each case's objects are in the file of its name.
standard: {holder: LabSession, config: {}, machine: {}}
spare:
  holder: LabPool
  config: {network: {provisionFromInternet: false}}
  machine: {disk: {type: Persistent}}
everything:
  holder: LabSession
  config:
    mirrors: {apt: "http://10.1.2.3:81/debian", openTofu: "http://10.1.2.3:81", registry: "https://[fd00::7]"}
    proxy: {url: "http://10.1.2.5:3128"}
    network:
      mirrorRanges: [10.9.0.1/16]
      mirrorNamespaces: [mirrors]
      clusterRanges: [203.0.113.9/24, "2001:db8::/32"]
  machine:
    image: registry.example.com/baked:1
    imagePullSecret: pull
    cpu: 3
    memory: 4096Mi
    disk: {type: Persistent, size: 20480Mi, storageClass: fast}
    egress: {mode: Internet}
    nodeSelector: {kubernetes.io/arch: arm64, pool: labs}
    tolerations:
      - {key: labs, operator: Equal, value: "yes", effect: NoExecute, tolerationSeconds: 30}
      - {operator: Exists}
