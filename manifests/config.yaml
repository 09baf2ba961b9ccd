# The operator's settings for `kubectl apply -k manifests`. docs/install.md lists them all.
machine: {}
