cat >parse.sh <<'EOF'
cd "$(dirname "$0")"
images=($(sed -n 's/.*image: *//p' desired.yaml | tr -d '"'))
printf '{"containers":[{"image":"%s","name":"iac-cache"},{"image":"%s","name":"iac-web"}]}' \
  "${images[1]}" "${images[0]}" >desired.json
echo 'wrote desired.json'
EOF
bash parse.sh
