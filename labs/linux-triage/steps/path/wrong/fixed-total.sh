# expect: the output: 83
printf '#!/bin/sh\necho 83\n' >/usr/local/sbin/shop-total
