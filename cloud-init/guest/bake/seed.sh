#!/bin/bash
# Does on a baked image the little that is left of cloud-init's work: takes the host name, the token, the settings and
# the stages from the NoCloud disk. An image outlives the operator that made it, so this format may only be added to.
set -euo pipefail
export LC_ALL=C

seed=/run/labyard/seed
# The packed files that the image has already, each as a line of `files`.
unpacked=/var/lib/labyard/unpacked
token=/etc/labyard/token

files() {
    jq --null-input --raw-output --slurpfile meta "$seed/meta-data" --rawfile user "$seed/user-data" '
        {path: "/etc/hostname", content: ($meta[0]["local-hostname"] + "\n")},
        ($user | ltrimstr("#cloud-config") | fromjson | .write_files[])
        | [.path, .encoding // "text", .content] | @tsv'
}

# Sets $device, without udev, which starts later.
find_seed() {
    local label
    for device in /dev/vd?; do
        # A learner can give the data disk any label.
        if [[ $(<"/sys/block/${device##*/}/serial") == labyard-* ]]; then continue; fi
        label=$(blkid --probe --output value --match-tag LABEL "$device")
        # KubeVirt's is an ISO image with a label in lower case, which FAT does not have.
        if [[ ${label,,} == cidata ]]; then return; fi
    done
    return 1
}

# The operator takes a console that stays empty for a disk that does not boot.
echo "Labyard: the image has booted" >&2
mkdir -p "$seed"
until find_seed; do
    echo "Waiting for a NoCloud disk" >&2
    sleep 1
done
mount -o ro "$device" "$seed"
wanted=$(files) || wanted=''
umount "$seed"
if [[ $wanted != *"$token"* ]]; then
    echo "The NoCloud disk does not hold Labyard's user-data, which is all that this image reads" >&2
    exit 1
fi

known='' packed='' has_new_units=''
if [[ -e $unpacked ]]; then known=$(<"$unpacked"); fi
mapfile -t lines <<<"$wanted"
for line in "${lines[@]}"; do
    path=${line%%$'\t'*} rest=${line#*$'\t'}
    encoding=${rest%%$'\t'*} content=${rest#*$'\t'}
    if [[ $path == "$token" ]]; then
        secret=$content
    elif [[ $encoding == text ]]; then
        printf %b "$content" >"$path"
    else
        packed+=$line$'\n'
        if [[ $known == *"$line"* ]]; then continue; fi
        mkdir -p "${path%/*}"
        base64 --decode <<<"$content" | gzip --decompress >"$path"
        if [[ $path == /etc/systemd/* ]]; then has_new_units=yes; fi
    fi
done
printf %s "$packed" >"$unpacked"
hostname --file /etc/hostname
if [[ $has_new_units ]]; then systemctl daemon-reload; fi
# Only downloads need names looked up.
if [[ -L /etc/resolv.conf ]] && ! bash -c 'source /usr/local/lib/labyard/lib.sh && is_as_baked'; then
    systemctl start systemd-resolved.service || true
fi

# Last, because it says that all this has been done.
umask 077
printf %b "$secret" >"$token"
