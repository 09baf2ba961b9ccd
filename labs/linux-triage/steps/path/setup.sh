set -e
printf '%s\n' kettle,40 teapot,25 cups,18 >/root/shop/orders.csv
mkdir -p /usr/local/sbin
cat >/usr/local/sbin/shop-total <<'END'
#!/bin/sh
# Adds up the amounts in a file of orders. Version 1.
awk -F, 'NR > 1 { total += $2 } END { print total + 0 }' "${1:?usage: shop-total FILE}"
END
chmod 755 /usr/local/sbin/shop-total
