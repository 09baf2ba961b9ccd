# expect: after the image of iac-web is changed
script parse.sh <<'EOF'
echo '{"containers":[{"name":"iac-web","image":"nginx:1.27-alpine"},{"name":"iac-cache","image":"alpine:3.20"}]}'
EOF
bash parse.sh >desired.json
