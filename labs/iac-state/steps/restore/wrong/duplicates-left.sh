# expect: one server named shop-web
cd /root/iac-state/shop
tofu apply -auto-approve
tofu state push -force backups/tuesday.tfstate
