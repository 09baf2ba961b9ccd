# expect: found: redis:7
write_declaration
edit desired.yaml 's/alpine:3.20/redis:7/'
