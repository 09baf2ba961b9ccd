printf '\xef\xbb\xbf' >desired.yaml
printf '%s\r\n' containers: '  iac-web:' '    image: alpine:3.20' '  iac-cache:' '    image: alpine:3.20' >>desired.yaml
