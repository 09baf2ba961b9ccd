# expect: exit code 127
chmod +x /usr/local/bin/shop-backup
