# expect: found: iac-web, iac-cache, iac-db
write_declaration
echo '  - {name: iac-db, image: "busybox:1.36"}' >>desired.yaml
