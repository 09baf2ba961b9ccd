set -e
labyard-on web1 tee /etc/nginx/conf.d/debug.conf <<'END'
# Only for tonight
server {
    listen 8081;
    root /etc/nginx;
    autoindex on;
}
END
labyard-on web1 systemctl restart nginx
