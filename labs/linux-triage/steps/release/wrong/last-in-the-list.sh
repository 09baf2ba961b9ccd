# expect: there is a newer one
ln -sfn releases/1.9.2 "$shop/current"
