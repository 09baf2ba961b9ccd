# expect: damaged
ln -sfn releases/1.11.0 "$shop/current"
