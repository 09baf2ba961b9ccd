# shellcheck shell=bash disable=SC2154
wanted+=(docker.io)
if [[ $ID == debian ]] && ((${VERSION_ID:-13} >= 13)); then wanted+=(docker-cli); fi
