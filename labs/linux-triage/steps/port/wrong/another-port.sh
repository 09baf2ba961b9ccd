# expect: not on that port
sed -i 's/ 8000)/ 8001)/' /usr/local/bin/shopctl
shopctl start web
