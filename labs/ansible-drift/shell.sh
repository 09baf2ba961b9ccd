cd /root/shop
