echo port=0 >/root/app/settings
