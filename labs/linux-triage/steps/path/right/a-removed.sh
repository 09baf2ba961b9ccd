rm /usr/local/sbin/shop-total
