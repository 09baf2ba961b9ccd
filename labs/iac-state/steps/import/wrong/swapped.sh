# expect: the wiki-web that holds the data
cd /root/iac-state/wiki
tofu import terraform_data.web "$(original wiki-db)"
tofu import terraform_data.db "$(original wiki-web)"
