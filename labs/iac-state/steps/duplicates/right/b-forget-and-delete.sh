cd /root/iac-state/blog
for resource in web db; do
  tofu state rm "terraform_data.$resource"
  cloud delete "$(duplicate "blog-$resource")"
  tofu import "terraform_data.$resource" "$(original "blog-$resource")"
done
