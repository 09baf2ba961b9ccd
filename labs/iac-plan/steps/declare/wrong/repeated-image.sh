# expect: one image: in each entry
write_declaration
echo '    image: busybox:1.36' >>desired.yaml
