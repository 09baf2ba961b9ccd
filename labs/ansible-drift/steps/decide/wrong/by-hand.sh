# expect: it would change: web2 /etc/nginx/conf.d/shop.conf
by_hand web1 'chmod 644 /var/www/html/index.html'
