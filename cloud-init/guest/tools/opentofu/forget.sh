# shellcheck shell=bash disable=SC2154
rm -rf /root/.terraform.d
