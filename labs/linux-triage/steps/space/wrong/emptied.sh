# expect: a file that has no name
: >"/proc/$(<"$shop/run/logger.pid")/fd/3"
touch "$shop/log/orders.log"
