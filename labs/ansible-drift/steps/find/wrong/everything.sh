# expect: lines that do not belong
printf '%s\n' web{1,2}' '{/etc/nginx/conf.d/shop.conf,/var/www/html/index.html} >drift.txt
