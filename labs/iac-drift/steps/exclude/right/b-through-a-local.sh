cat >>main.tf <<'EOF'
locals { generation = 1 }

resource "local_file" "cache" {
  lifecycle {
    ignore_changes = [
      content,
    ]
  }
  content  = "cache v${local.generation}"
  filename = "${path.module}/out/cache.conf"
}
EOF
apply
printf 'cache tampered' >out/cache.conf
tofu plan -no-color -out=repair.tfplan | tee ignore.txt
tofu apply repair.tfplan
edit main.tf 's/generation = 1/generation = 2/'
chmod u=rw,go= out/firewall.rules
tofu plan -detailed-exitcode
printf 'perm=%d' $? >perm.txt
