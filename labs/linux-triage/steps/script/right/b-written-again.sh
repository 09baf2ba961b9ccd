printf '#!/bin/sh\ntar -czf "$2" "$1"\n' | install -m 700 /dev/stdin /usr/local/bin/shop-backup
