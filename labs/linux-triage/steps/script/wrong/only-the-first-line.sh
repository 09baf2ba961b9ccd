# expect: found: none
sed -i '1s/\r$//' /usr/local/bin/shop-backup
chmod +x /usr/local/bin/shop-backup
