# expect: to remove a file of any other name
by_hand web1 'rm /etc/nginx/conf.d/debug.conf; systemctl restart nginx'
