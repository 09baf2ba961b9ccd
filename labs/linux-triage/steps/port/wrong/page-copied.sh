# expect: web is not running
cp "$shop/site/index.html" "$shop/experiment/"
