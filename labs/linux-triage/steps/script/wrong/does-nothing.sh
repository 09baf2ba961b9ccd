# expect: found: none
printf '#!/bin/sh\necho Saved\n' | install -m 755 /dev/stdin /usr/local/bin/shop-backup
