cat >>/etc/hosts <<'END'

# Only for the migration
192.0.2.10 reports.shop.test db.shop.test

192.0.2.20 db.shop.test
END
