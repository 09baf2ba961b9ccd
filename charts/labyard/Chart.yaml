apiVersion: v2
name: labyard
description: Virtual machines for hands-on labs, on KubeVirt
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.33.0-0"
