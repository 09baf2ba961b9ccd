# expect: found: alpine:3.20.1
write_declaration
edit desired.yaml 's/3.20/3.20.1/'
