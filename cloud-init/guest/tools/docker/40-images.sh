#!/bin/bash
# Pulls the images that Docker does not have.
# shellcheck source=SCRIPTDIR/../../lib.sh
source /usr/local/lib/labyard/lib.sh

pull() {
    local output
    output=$(timeout $((600 * time_scale)) docker pull --quiet -- "$1" 2>&1) && return
    echo "${output:-the pull timed out}"
    case $output in *'manifest unknown'* | *'access denied'* | *'invalid reference'*) return 99 ;; esac
    return 1
}

if [[ -e $used ]]; then
    echo "The images on this data disk are the learner's"
    exit
fi
if is_as_baked; then
    echo "The images are baked in"
    exit
fi
for image in "${images[@]}"; do
    docker image inspect -- "$image" >/dev/null 2>&1 || retry "pull $image" pull "$image"
    echo "$image is present"
done
