# expect: desired.json to be up to date
write_parse
./parse.sh
edit desired.yaml 's/alpine:3.20/busybox:1.36/'
