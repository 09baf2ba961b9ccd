# expect: to undo an edit to /etc/nginx/conf.d/shop.conf on web2
sed -i 's/^      notify: .*/&\n      when: inventory_hostname != "web2"/' site.yml
play
