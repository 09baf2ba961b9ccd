# shellcheck shell=bash disable=SC2154
wanted+=(openssh-server openssh-client)
