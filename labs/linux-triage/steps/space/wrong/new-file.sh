# expect: it still takes all of it
touch "$shop/log/orders.log"
