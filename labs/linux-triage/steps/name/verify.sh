#!/bin/sh

expect() {
  found=$(getent hosts "$1" | awk '{ print $1 }' | sort -u | paste -sd ' ')
  [ "$found" = "$2" ] && return
  echo "$1 resolves to ${found:-nothing}, and should resolve to $2 alone"
  exit 1
}

expect db.shop.test 192.0.2.20
expect reports.shop.test 192.0.2.10
# With `multi off` in /etc/host.conf, getent shows only the first of a name's addresses.
if sed 's/#.*//' /etc/hosts | grep -E '[[:space:]]db\.shop\.test([[:space:]]|$)' | grep -qv '^[[:space:]]*192\.0\.2\.20[[:space:]]'; then
  echo 'db.shop.test still has a second address'
  exit 1
fi
