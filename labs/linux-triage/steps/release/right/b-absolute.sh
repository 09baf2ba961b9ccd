rm "$shop/current"
ln -s "$shop/releases/1.10.0/" "$shop/current"
