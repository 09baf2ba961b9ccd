ln -sf ../bin/shop-total /usr/local/sbin/shop-total
