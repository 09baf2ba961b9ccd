mkdir -p /root/shop /usr/local/shop/{log,run}
