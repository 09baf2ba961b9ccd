cat >users.tf.json <<'EOF'
{
  "terraform": {"required_providers": {"local": {"source": "registry.terraform.io/hashicorp/local"}}},
  "resource": {"local_file": {"user": {
    "content": "user ${each.value}",
    "filename": "decl/${each.value}.txt",
    "for_each": "${{for name in regexall(\"\\\\S+\", file(\"/root/iac-conv/users.txt\")) : name => name}}"
  }}}
}
EOF
write_index local_file.user
init_and_apply
