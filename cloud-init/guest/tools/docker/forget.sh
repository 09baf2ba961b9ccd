# shellcheck shell=bash disable=SC2154
systemctl stop docker.socket docker.service containerd.service
find /data/docker -mindepth 1 -maxdepth 1 ! -name image ! -name overlay2 -exec rm -rf {} +
rm -rf /var/lib/containerd/* /root/.docker
