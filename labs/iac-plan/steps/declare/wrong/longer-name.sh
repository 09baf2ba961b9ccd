# expect: found: iac-webserver, iac-cache
write_declaration
edit desired.yaml 's/iac-web/iac-webserver/'
