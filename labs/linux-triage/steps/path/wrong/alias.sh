# expect: expected: shop-total to add up
echo 'alias shop-total=/usr/local/bin/shop-total' >>/root/.bashrc
