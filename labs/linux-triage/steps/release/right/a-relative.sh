ln -sfn releases/1.10.0 "$shop/current"
