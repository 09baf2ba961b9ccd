# shellcheck shell=bash disable=SC2154
timeout "$limit" ssh -o BatchMode=yes localhost true || fail "root cannot log in to this machine by SSH"
version=$(ssh -V 2>&1)
installed ssh "${version%%[ ,]*}"
