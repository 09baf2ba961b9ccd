# shellcheck shell=bash disable=SC2154
# shellcheck source=SCRIPTDIR/common.sh
source /usr/local/lib/labyard/tools/kubernetes/common.sh
systemctl stop containerd.service
# A data disk would hide them. Until the stage has run again, containerd is as Docker needs it.
mv "$store/containerd" "$baked_images"
rm -rf "$store" "$state"/{prepared,tested} /etc/systemd/system/containerd.service.d/with-kubernetes.conf
if grep -q -F "$store" /etc/containerd/config.toml; then echo 'version = 2' >/etc/containerd/config.toml; fi
