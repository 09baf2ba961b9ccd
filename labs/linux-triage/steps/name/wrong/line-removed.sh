# expect: reports.shop.test resolves to nothing
sed -i '/^192.0.2.10/d' /etc/hosts
