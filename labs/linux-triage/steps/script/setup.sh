set -e
sed 's/$/\r/' >/usr/local/bin/shop-backup <<'END'
#!/bin/bash
# usage: shop-backup FOLDER ARCHIVE
set -e
tar --create --gzip --file "$2" --directory "$1" .
echo "Saved $1 as $2"
END
chmod 644 /usr/local/bin/shop-backup
