# expect: db.shop.test
sed -i '1i 192.0.2.20 db.shop.test' /etc/hosts
