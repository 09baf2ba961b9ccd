set -e
log=/usr/local/shop/log/orders.log
fallocate --length 50M "$log" || truncate --size 50M "$log"
shopctl start logger
rm "$log"
