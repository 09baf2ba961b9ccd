# expect: terraform_data.cache in the state
cd /root/iac-state/shop
tofu state push backups/monday.tfstate
