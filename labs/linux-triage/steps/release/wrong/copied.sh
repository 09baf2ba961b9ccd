# expect: it is not one
rm "$shop/current"
cp -r "$shop/releases/1.10.0" "$shop/current"
