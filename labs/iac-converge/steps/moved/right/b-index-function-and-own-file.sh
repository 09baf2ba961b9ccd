cd count-demo
# A second attempt, as the hint describes it.
tofu destroy -auto-approve
apply
edit main.tf 's/count = .*/for_each = toset(var.names)/
  s/var.names\[count.index\]/each.value/; s/count.index/index(var.names, each.key)/'
cat >moved.tf.json <<'EOF'
{"moved": [
  {"to": "local_file.n[\"c\"]", "from": "local_file.n[2]"},
  {"to": "local_file.n[\"b\"]", "from": "local_file.n[1]"},
  {"to": "local_file.n[\"a\"]", "from": "local_file.n[0]"}
]}
EOF
apply
apply
