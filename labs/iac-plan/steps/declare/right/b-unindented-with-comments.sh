cat >desired.yaml <<'EOF'
---
# Each image: is preloaded.
"containers":
- image: 'busybox:1.36' # small
  name: "iac-cache"

- image: python:3.12-alpine
  name: iac-web
...
EOF
