# shellcheck shell=bash disable=SC2154
# Ubuntu's docker-compose is still the first version, which is no plugin.
if [[ $ID == ubuntu ]]; then wanted+=(docker-compose-v2); else wanted+=(docker-compose); fi
wanted+=(docker-buildx)
