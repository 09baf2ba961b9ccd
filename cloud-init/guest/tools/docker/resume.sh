# shellcheck shell=bash disable=SC2154
timeout "$limit" systemctl start docker.service
