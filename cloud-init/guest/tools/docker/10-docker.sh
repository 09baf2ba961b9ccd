#!/bin/bash
# Installs Docker and the other packages, and starts Docker unless the data disk has been used.
# shellcheck source=SCRIPTDIR/../../lib.sh
source /usr/local/lib/labyard/lib.sh
# shellcheck source=SCRIPTDIR/../../apt.sh
source /usr/local/lib/labyard/apt.sh

configure_docker() {
    local mtu=1500 mirror='' proxies='' ranges=''
    if [[ $(ip -4 route show default) =~ \ dev\ ([^[:space:]]+) ]]; then mtu=$(<"/sys/class/net/${BASH_REMATCH[1]}/mtu"); fi
    if [[ $registry_mirror ]]; then mirror="\"registry-mirrors\": [\"$registry_mirror\"],"; fi
    if [[ $proxy ]]; then
        printf -v proxies '"proxies": {"http-proxy": "%s", "https-proxy": "%s", "no-proxy": "%s"},' "$proxy" "$proxy" "$unproxied"
    fi
    if [[ $docker_range ]]; then
        printf -v ranges '"bip": "%s", "default-address-pools": [{"base": "%s", "size": 24}],' "$docker_bridge" "$docker_range"
    fi
    mkdir -p /etc/docker
    # overlay2 keeps the images in data-root; newer releases would otherwise put them on the root disk.
    cat >/etc/docker/daemon.json <<JSON
{
  "data-root": "/data/docker",
  "storage-driver": "overlay2",
  "features": {"containerd-snapshotter": false},
  "log-opts": {"max-size": "10m"},
  $mirror
  $proxies
  $ranges
  "mtu": $mtu,
  "default-network-opts": {"bridge": {"com.docker.network.driver.mtu": "$mtu"}}
}
JSON
}

# A sealed guest has only been rebooted: it has no network, and what the learner changed stays changed.
[[ -e $sealed ]] || configure_docker
install_packages

# Nothing is left to download, so the operator can close the network while Docker starts.
if is_as_baked; then : >/run/labyard/released; fi

# A learner's containers may restart with Docker, and must not while the network is open.
[[ -e $used ]] || start_docker
