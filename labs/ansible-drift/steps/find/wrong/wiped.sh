# expect: some of the drift is gone
printf '%s\n' 'web1 /var/www/html/index.html' 'web2 /etc/nginx/conf.d/shop.conf' >drift.txt
play
