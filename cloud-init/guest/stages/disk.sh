#!/bin/bash
# Mounts the data disk at /data, moves /root onto it, and prepares the root disk for the other stages.
# shellcheck source=SCRIPTDIR/../lib.sh
source /usr/local/lib/labyard/lib.sh

baked=/var/lib/labyard/baked-docker

check_room() {
    local needed=0 free provider
    if has_tool docker && ! command -v dockerd >/dev/null; then needed=$((needed + 420)); fi
    if has_tool opentofu && ! has_release opentofu "$tofu_home"; then needed=$((needed + 100)); fi
    for provider in "${providers[@]}"; do
        [[ -d $provider_mirror/registry.opentofu.org/$provider ]] || needed=$((needed + 30))
    done
    free=$(free_megabytes /usr/local)
    ((free >= needed)) ||
        fail "the root disk needs $needed MB free and has $free MB: use a baked image, or one with a larger disk"
}

mount_data_disk() {
    local device waited=0 status=0
    until find_data_disk; do
        ((waited++ < 30 * time_scale)) || fail "no disk with the serial $data_disk is attached"
        sleep 1
    done

    # Only status 2, no signature of any kind, allows formatting.
    blkid --probe "$device" || status=$?
    if ((status == 2)); then
        echo "Formatting the empty data disk"
        mkfs.ext4 -q -m 1 -E nodiscard,lazy_itable_init=1,lazy_journal_init=1 "$device"
    fi

    # A baked image has its Docker data at the same path, which the mount is about to hide.
    if [[ -d /data/docker && ! -e $baked ]]; then mv /data/docker "$baked"; fi
    mount -o noatime "$device" /data || fail "the data disk is not empty and cannot be mounted; it was left as it is"
}

# Gives Docker the baked images without copying their files: each layer's content is a link to the root disk.
link_baked_images() {
    local new=/data/docker.new layer
    rm -rf "$new"
    mkdir -m 710 "$new"
    tar -C "$baked" -c --anchored --exclude='overlay2/*/'{diff,work} image overlay2 | tar -C "$new" -x
    # `docker save` mounts a layer, which needs these two on one file system.
    for layer in "$baked"/overlay2/*/{diff,work}; do
        if [[ -d $layer ]]; then ln -s "$layer" "$new${layer#"$baked"}"; fi
    done
    mv "$new" /data/docker
}

prepare_data_disk() {
    local layer
    # Docker starts on a disk without the marker while the network is open, so nothing may be waiting in it.
    [[ -e $used || -e $sealed ]] || rm -rf /data/docker
    if [[ -d $baked && ! -e /data/docker ]]; then link_baked_images; fi
    for layer in /data/docker/overlay2/*/diff; do
        [[ ! -L $layer || -e $layer ]] ||
            fail "the data disk was made with another build of this image: restore that build, or reset the session"
    done
    # One that is there already may be a learner's, and is mounted only after the seal.
    if [[ ! -d /data/root ]]; then
        cp -aT /root /data/root.new
        mv -T /data/root.new /data/root
        mount --bind /data/root /root
    elif [[ -e $sealed ]]; then
        mount --bind /data/root /root
    fi
}

trust_certificates() {
    local file=/usr/local/share/ca-certificates/labyard.crt
    if [[ -z $certificates || (-e $file && $(<"$file") == "$certificates") ]]; then return; fi
    printf '%s\n' "$certificates" >"$file"
    update-ca-certificates
}

[[ -d /data ]] || mkdir /data
if [[ $data_disk ]] && ! mountpoint -q /data; then mount_data_disk; fi
if has_system; then
    echo "The disk holds the whole system, so nothing is installed"
    exit
fi
is_as_baked || check_room
if [[ $data_disk ]]; then prepare_data_disk; fi
trust_certificates
mkdir -p /data/labyard
