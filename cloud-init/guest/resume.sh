#!/bin/bash
# Holds back the rest of a stock image's boot if the data disk has a system, since moving into that would only stop it again.
# It runs as soon as cloud-init has written the files. When it ends, the boot carries on as usual.
# shellcheck source=SCRIPTDIR/lib.sh
source /usr/local/lib/labyard/lib.sh

# A blank disk is left to the stage, which reports what goes wrong.
find_data_disk && mkdir -p /data && mount -t ext4 -o noatime "$device" /data 2>/dev/null && has_system || exit 0
# Whatever needs another try gets it in the usual boot.
[[ $(ip -4 route show default) ]] && bash /usr/local/lib/labyard/get-agent.sh || exit 0

systemctl start --no-block --job-mode=ignore-dependencies labyard-agent.service labyard-provision.service
# If the move fails or is put off, this system is needed after all: for the power button, and to copy files out.
for ((waited = 0; waited < 30 * time_scale; waited++)); do
    if [[ -e /run/labyard/stopped ]]; then exit; fi
    sleep 1
done
