# expect: desired.json to be up to date
edit desired.yaml 's/alpine:3.20/busybox:1.36/'
fresh_plan >plan2.txt
