sed -i 's/\r$//' /usr/local/bin/shop-backup
chmod +x /usr/local/bin/shop-backup
