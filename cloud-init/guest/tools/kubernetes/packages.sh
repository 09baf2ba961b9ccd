# shellcheck shell=bash disable=SC2154
wanted+=(containerd containernetworking-plugins iptables bash-completion)
