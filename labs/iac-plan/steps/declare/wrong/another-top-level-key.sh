# expect: found: containers, version
write_declaration
echo 'version: 1' >>desired.yaml
