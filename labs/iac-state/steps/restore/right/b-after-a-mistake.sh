cd /root/iac-state/shop
cp backups/monday.tfstate terraform.tfstate
tofu apply -auto-approve
cloud delete "$(duplicate shop-cache)"
cp backups/tuesday.tfstate terraform.tfstate
