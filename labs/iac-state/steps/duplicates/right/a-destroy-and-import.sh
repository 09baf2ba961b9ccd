cd /root/iac-state/blog
tofu destroy -auto-approve
tofu import terraform_data.web "$(original blog-web)"
tofu import terraform_data.db "$(original blog-db)"
