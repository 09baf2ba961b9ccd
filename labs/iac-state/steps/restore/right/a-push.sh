cd /root/iac-state/shop
tofu state push backups/tuesday.tfstate
