sed -i 's/^192.0.2.10/# &/' /etc/hosts
echo '192.0.2.10 reports.shop.test' >>/etc/hosts
