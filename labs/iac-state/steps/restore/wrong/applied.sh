# expect: the shop-web that holds the data
cd /root/iac-state/shop
tofu apply -auto-approve
