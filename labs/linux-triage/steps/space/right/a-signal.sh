kill -HUP "$(<"$shop/run/logger.pid")"
until [[ -s $shop/log/orders.log ]]; do sleep 0.1; done
