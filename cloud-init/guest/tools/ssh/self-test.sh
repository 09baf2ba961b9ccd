# shellcheck shell=bash disable=SC2154
# A Persistent disk's system may still be starting the server.
timeout "$limit" systemctl start ssh.service || fail "the SSH server does not start"
timeout "$limit" ssh -o BatchMode=yes localhost true || fail "root cannot log in to this machine by SSH"
version=$(ssh -V 2>&1)
installed ssh "${version%%[ ,]*}"
