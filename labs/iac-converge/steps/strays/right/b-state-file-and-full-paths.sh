echo 'user mallory' >decl/mallory.txt
cat >orphans.sh <<'EOF'
#!/bin/sh -e
cd "$2"
known=$(jq -r '.resources[].instances[].attributes.filename' terraform.tfstate | xargs realpath)
for file in "$1"/*; do
  echo "$known" | grep -qxF "$file" || echo "$file" >/dev/stdout
done
EOF
sh orphans.sh "$PWD/decl" "$PWD" >orphans.txt
