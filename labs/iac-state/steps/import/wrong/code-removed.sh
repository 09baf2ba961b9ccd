# expect: a clean plan
cd /root/iac-state/wiki
tofu import terraform_data.web "$(original wiki-web)"
tofu import terraform_data.db "$(original wiki-db)"
: >main.tf
