# expect: web2 to serve the shop
echo web1 >>inventory.ini
play
