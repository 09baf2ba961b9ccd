sed -i 's/reports.shop.test db.shop.test/reports.shop.test/' /etc/hosts
