# shellcheck shell=bash disable=SC2034
# What every script shares: the machine's settings, paths, failures, retries and downloads.
set -euo pipefail

# /root is the learner's, so no program here may read its configuration from there.
export HOME=/run/labyard/home LC_ALL=C
[[ -d $HOME ]] || mkdir -p "$HOME" /var/lib/labyard

declare time_scale data_disk whole_disk apt_mirror apt_security_mirror registry_mirror proxy unproxied certificates
declare tofu_version docker_range docker_bridge install_script private_network=false
declare -a tools stages side_stages packages images providers nameservers
declare -A downloads
# shellcheck source=/dev/null
source /etc/labyard/machine.sh

architecture=${HOSTTYPE/x86_64/amd64}
architecture=${architecture/aarch64/arm64}
tofu_home=/usr/local/lib/labyard/opentofu
provider_mirror=/usr/local/share/labyard/providers
# Written by the agent once the network is closed.
sealed=/var/lib/labyard/sealed
# Present on a data disk that a learner may have had.
used=/data/labyard/used
# A Persistent disk's copy of the root file system, and the mark of a boot that has moved into it.
system=/data/labyard/system
switched=/run/labyard/switched
# The checksum of each release that has been unpacked.
releases=/var/lib/labyard/releases
# What a baked image was asked to hold, and what its self-test found.
bake_record=/var/lib/labyard/bake
attempts=6

# fail CAUSE: ends the stage. The last line of a failed stage's log is reported as its cause.
fail() {
    printf '%s\n' "${*//$'\n'/ }" >&2
    exit 1
}

# retry WHAT COMMAND...: runs a command until it works, for about half a minute. Status 99 means that it never will.
retry() {
    local what=$1 attempt output status
    shift
    output=$(mktemp -p /run/labyard)
    for ((attempt = 1; ; attempt++)); do
        "$@" 2>&1 | tee "$output" && break
        status=${PIPESTATUS[0]}
        if ((status == 99 || attempt == attempts)); then
            status=$(tail -n 1 "$output")
            rm "$output"
            fail "cannot $what (attempt $attempt): $status"
        fi
        sleep $((1 << (attempt - 1)))
    done
    rm "$output"
}

# Sets $device, without udev, which a baked image starts later.
find_data_disk() {
    for device in /dev/vd?; do
        if [[ -e $device && $(<"/sys/block/${device##*/}/serial") == "${data_disk:0:20}" ]]; then return; fi
    done
    return 1
}

has_system() {
    [[ $whole_disk && -d $system ]]
}

has_tool() {
    [[ " ${tools[*]} " == *" $1 "* ]]
}

# for_each_tool NAME [COMMAND]: sources the script of that name of each tool that has one, or gives it to a command.
for_each_tool() {
    local tool file
    for tool in "${tools[@]}"; do
        file=/usr/local/lib/labyard/tools/$tool/$1.sh
        if [[ -e $file ]]; then "${2:-source}" "$file"; fi
    done
}

free_megabytes() {
    df --output=avail --block-size=1M "$1" | tail -n 1 | tr -d ' '
}

# Sets $scratch to a directory for downloads that lasts as long as the stage. A small root disk is spared.
make_scratch() {
    local parent=/var/tmp
    if (($(free_megabytes /var/tmp) < 1500)) && [[ -d /data ]]; then parent=/data; fi
    scratch=$(mktemp -d "$parent/labyard.XXXXXX")
    chmod 755 "$scratch"
    trap 'rm -rf "$scratch"' EXIT
}

# checksum_of KEY: the SHA-256 that the settings give for a download.
checksum_of() {
    local entry=${downloads[$1/$architecture]-}
    [[ $entry ]] || fail "$1 has no sha256 for $architecture: add one, or run this machine on another architecture"
    echo "${entry%% *}"
}

get() {
    local code
    code=$(curl -q --silent --show-error --fail --location --globoff --write-out '%{http_code}' \
        --connect-timeout $((5 * time_scale)) --speed-limit 1024 --speed-time $((30 * time_scale)) \
        --output "$2" "$1") && return
    case $code in 401 | 404 | 410) return 99 ;; *) return 1 ;; esac
}

# download KEY FILE: fetches a download and verifies it.
download() {
    local expected found url
    expected=$(checksum_of "$1")
    url=${downloads[$1/$architecture]#* }
    echo "Downloading $url"
    retry "download $url" get "$url" "$2"
    found=$(sha256sum <"$2")
    found=${found%% *}
    [[ $found == "$expected" ]] || fail "wrong checksum for $url: expected $expected, found $found"
}

# has_release KEY DIRECTORY
has_release() {
    local record=$releases/${1//\//_}
    # An older baked image has the record inside, where it changes the hash that lock files hold.
    if [[ -f $2/.sha256 ]]; then install -D "$2/.sha256" "$record" && rm "$2/.sha256"; fi
    [[ -d $2 && -f $record && $(<"$record") == "$(checksum_of "$1")" ]]
}

# install_release KEY DIRECTORY: unpacks a zip archive, unless it is there. The checksum is recorded last.
install_release() {
    if has_release "$1" "$2"; then return; fi
    download "$1" "$scratch/release.zip"
    rm -rf "$2"
    # Stock images have no unzip, but cloud-init needs Python.
    python3 -I -m zipfile -e "$scratch/release.zip" "$2"
    mkdir -p "$releases"
    checksum_of "$1" >"$releases/${1//\//_}"
}

# contents VARIABLE: sets it to the packages, images, releases, tools and script that the settings ask for.
contents() {
    local key entry text="${packages[*]}; ${images[*]};"
    for key in opentofu "${providers[@]}"; do
        entry=${downloads[$key/$architecture]-}
        text+=" $key ${entry%% *}"
    done
    [[ ${tools[*]} == 'docker opentofu' ]] || text+=" tools ${tools[*]};"
    [[ -z $install_script ]] || text+=" install $install_script;"
    printf -v "$1" %s "$text"
}

# Whether the image holds just those, and no learner has been able to change them.
is_as_baked() {
    local wanted
    [[ -e $bake_record/contents && ! -e $used ]] && contents wanted && [[ $wanted == "$(<"$bake_record/contents")" ]]
}

start_docker() {
    : >/run/labyard/docker-allowed
    systemctl start docker.service && return
    journalctl --no-pager --lines=20 --unit=docker.service
    fail "Docker did not start; this stage's log ends with its journal"
}

# With nothing to pull, Docker need not be told of the mirror or the proxy and then made to forget them.
if is_as_baked; then registry_mirror='' proxy=''; fi
if [[ $proxy ]]; then export http_proxy=$proxy https_proxy=$proxy no_proxy=$unproxied; fi
