# expect: /usr/local/bin/shop-total to add up
rm /usr/local/{bin,sbin}/shop-total
