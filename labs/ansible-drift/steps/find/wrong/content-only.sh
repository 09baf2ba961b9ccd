# expect: 1 line(s) too few
echo 'web2 /etc/nginx/conf.d/shop.conf' >drift.txt
