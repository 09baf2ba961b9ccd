printf 'web2  /etc/nginx/conf.d/shop.conf\r\n\r\nweb1 /var/www/html/index.html' >drift.txt
