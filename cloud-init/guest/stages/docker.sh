#!/bin/bash
# Installs Docker and the other packages, and starts Docker unless the data disk has been used.
# shellcheck source=SCRIPTDIR/../lib.sh
source /usr/local/lib/labyard/lib.sh
# shellcheck source=/dev/null
source /etc/os-release

configure_docker() {
    local mtu=1500 mirror='' proxies=''
    if [[ $(ip -4 route show default) =~ \ dev\ ([^[:space:]]+) ]]; then mtu=$(<"/sys/class/net/${BASH_REMATCH[1]}/mtu"); fi
    if [[ $registry_mirror ]]; then mirror="\"registry-mirrors\": [\"$registry_mirror\"],"; fi
    if [[ $proxy ]]; then
        printf -v proxies '"proxies": {"http-proxy": "%s", "https-proxy": "%s", "no-proxy": "%s"},' "$proxy" "$proxy" "$unproxied"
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
  "mtu": $mtu,
  "default-network-opts": {"bridge": {"com.docker.network.driver.mtu": "$mtu"}}
}
JSON
}

apt_install() {
    # Ending with apt's own error makes it the reported cause.
    local errors=$scratch/errors
    if apt-get "${apt_options[@]}" --error-on=any update 2>"$errors" &&
        { dpkg --configure --pending || true; } &&
        apt-get "${apt_options[@]}" --no-install-recommends --yes install -- "$@" 2>"$errors"; then
        return
    fi
    cat "$errors"
    grep -m 1 '^E:' "$errors"
    if grep -q -E 'Unable to locate package|no installation candidate|enough free space' "$errors"; then return 99; fi
    return 1
}

install_packages() {
    local components=main
    make_scratch
    mkdir -p "$scratch"/{lists,cache/archives}/partial
    export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
    apt_options=(
        -q -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch/cache" -o Acquire::Languages=none
        -o "Acquire::http::Timeout=$((15 * time_scale))" -o "DPkg::Lock::Timeout=$((120 * time_scale))"
        -o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-unsafe-io -o Dpkg::Options::=--force-confold
    )
    if [[ $apt_mirror ]]; then
        if [[ $ID == ubuntu ]]; then components='main universe'; fi
        printf 'deb %s %s %s\n' "$apt_mirror" "$VERSION_CODENAME" "$components" \
            "$apt_mirror" "$VERSION_CODENAME-updates" "$components" >"$scratch/sources.list"
        apt_options+=(-o "Dir::Etc::SourceList=$scratch/sources.list" -o Dir::Etc::SourceParts=/dev/null)
    fi
    retry "install $*" apt_install "$@"
}

# A sealed guest has only been rebooted: it has no network, and what the learner changed stays changed.
[[ -e $sealed ]] || configure_docker
if [[ ! -e $sealed ]] && ! is_as_baked; then
    wanted=(docker.io bash ca-certificates curl git jq less nano vim python3-yaml "${packages[@]}")
    if [[ $ID == debian ]] && ((${VERSION_ID:-13} >= 13)); then wanted+=(docker-cli); fi
    # The record covers names that dpkg does not list, such as virtual packages.
    touch /var/lib/labyard/packages
    present=$(dpkg-query --show --showformat='${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p')
    present=$'\n'$present$'\n'$(</var/lib/labyard/packages)$'\n'
    missing=()
    for package in "${wanted[@]}"; do
        [[ $present == *$'\n'"$package"$'\n'* ]] || missing+=("$package")
    done
    if ((${#missing[@]})); then
        install_packages "${missing[@]}"
        printf '%s\n' "${missing[@]}" >>/var/lib/labyard/packages
    fi
fi

# Nothing is left to download, so the operator can close the network while Docker starts.
if is_as_baked; then : >/run/labyard/released; fi

# A learner's containers may restart with Docker, and must not while the network is open.
[[ -e $used ]] || start_docker
