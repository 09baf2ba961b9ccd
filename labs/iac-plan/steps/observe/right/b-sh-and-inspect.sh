cat >actual.sh <<'EOF'
#!/bin/sh
ids=$(docker ps -q --filter 'name=^iac-')
printf '{"containers":['
if [ -n "$ids" ]; then
  docker inspect --format '{"name":"{{.Name}}","image":"{{.Config.Image}}"}' $ids |
    sed 's#"/#"#; s#"localhost/#"#; s#"docker.io/library/#"#' | paste -sd ,
fi
echo ']}'
EOF
