# expect: to undo an edit to /etc/nginx/conf.d/shop.conf on web2
echo web1 >>inventory.ini
play
labyard-on web1 tar -cC / etc/nginx/conf.d/shop.conf var/www/html/index.html | labyard-on web2 tar -xC /
by_hand web2 'sed -i s/web1/web2/ /var/www/html/index.html; systemctl restart nginx'
