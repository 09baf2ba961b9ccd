cd /root/iac-state/wiki
for resource in web db; do
  printf 'import {\n  to = terraform_data.%s\n  id = "%s"\n}\n' "$resource" "$(original "wiki-$resource")"
done >imports.tf
tofu apply -auto-approve
