#!/bin/bash
# Stands in for the programs that need a kernel of their own, and records how they were called.
program=${0##*/}
echo "$program $*" >>/run/calls
case "$program $*" in
'docker pull '*)
    mirror=$(grep -o -m 1 'http://[^"]*' /etc/docker/daemon.json)
    curl --silent --show-error --fail "$mirror/v2/library/${4%:*}/manifests/${4#*:}" && touch "/data/image-$4"
    ;;
'docker image inspect '*) [[ -e /data/image-$4 ]] && echo '[{"Id": "sha256:1", "Config": {}}]' ;;
'docker version '*) echo 26.1.5 ;;
'dpkg-query '*) printf 'installed %s\n' docker.io docker-cli bash ca-certificates curl git jq less nano vim python3-yaml ;;
'ip '*) echo 'default via 10.0.2.1 dev eth0 proto dhcp' ;;
# The network is this machine's, so the stages must leave it alone.
'modprobe '*) exit 1 ;;
'df '*) cat /run/free-megabytes ;;
# Waiting for the seal is the one pause that is kept.
'sleep 0.2') touch /run/waiting && exec /usr/bin/sleep 0.02 ;;
esac
