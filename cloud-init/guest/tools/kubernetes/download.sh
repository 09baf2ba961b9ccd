# shellcheck shell=bash disable=SC2034,SC2154
# Fetches the programs and the images, from their own hosts or from the mirrors. It is sourced after common.sh.
# shellcheck source=SCRIPTDIR/pins.sh
source "$here/pins.sh"

needed_megabytes=700

# The mirror builds its substitutes when it is first asked for their list.
get_substitutes() {
    local code
    code=$(curl -q --silent --show-error --globoff --write-out '%{http_code}' --connect-timeout $((5 * time_scale)) \
        --max-time 900 --output "$scratch/substitutes" "$kubernetes_mirror/substitutes") || return
    case $code in
        200) ;;
        404) rm -f "$scratch/substitutes" ;;
        *) cat "$scratch/substitutes" && return 99 ;;
    esac
}

# Only a disk that is itself a substitute lets a mirror say what the checksums are.
choose_pins() {
    if [[ -e /etc/labyard/SUBSTITUTE && $kubernetes_mirror ]]; then
        retry "get the substitutes for Kubernetes" get_substitutes
        if [[ -e $scratch/substitutes ]]; then pins=$(<"$scratch/substitutes"); fi
    fi
    echo "$pins" >"$installed_pins"
    sed -n 's/^note //p' "$installed_pins" >"$state/SUBSTITUTE"
}

install_programs() {
    local kind programs path amd64 arm64 names program free
    free=$(free_megabytes /usr/bin)
    ((free >= needed_megabytes)) ||
        fail "the root disk needs $needed_megabytes MB free and has $free MB: use a baked image, or one with a larger disk"
    while read -r kind programs path amd64 arm64; do
        [[ $kind == file ]] || continue
        path=${kubernetes_mirror:-https:/}/${path//ARCH/$architecture}
        downloads+=(["$programs/amd64"]="$amd64 $path" ["$programs/arm64"]="$arm64 $path")
        IFS=, read -r -a names <<<"$programs"
        rm -rf "$scratch/unpacked"
        mkdir "$scratch/unpacked"
        if [[ $path == *.tar || $path == *.tar.gz ]]; then
            download "$programs" "$scratch/archive"
            tar -C "$scratch/unpacked" --extract --no-same-owner --transform='s|.*/||' --file "$scratch/archive" \
                --no-anchored "${names[@]}"
            rm "$scratch/archive"
        else
            download "$programs" "$scratch/unpacked/$programs"
        fi
        for program in "${names[@]}"; do
            chmod 755 "$scratch/unpacked/$program"
            mv "$scratch/unpacked/$program" /usr/bin/
        done
    done <"$installed_pins"
}

# full_name IMAGE: with the registry, the namespace and the tag that Docker and the kubelet would assume.
full_name() {
    local name=$1
    [[ $name == */* && (${name%%/*} == *[.:]* || ${name%%/*} == localhost) ]] || name=docker.io/$name
    [[ $name != docker.io/* || $name == docker.io/*/* ]] || name=docker.io/library/${name#*/}
    [[ ${name##*/} == *[:@]* ]] || name+=:latest
    echo "$name"
}

# use_mirror REGISTRY MIRROR
use_mirror() {
    [[ $2 ]] || return 0
    mkdir -p "$scratch/hosts/$1"
    printf '[host."%s"]\ncapabilities = ["pull", "resolve"]\n' "$2" >"$scratch/hosts/$1/hosts.toml"
}

# The client downloads, so containerd never learns of the mirrors or the proxy, which close at the seal.
pull() {
    local output
    output=$(ctr --timeout $((600 * time_scale))s images pull --local --hosts-dir "$scratch/hosts" "$1" 2>&1 >/dev/null) && return
    echo "$output"
    case $output in *': not found'* | *'access denied'* | *'invalid reference'*) return 99 ;; esac
    return 1
}

# seed IMAGE: sets $digest. A pod finds an image that has both a tag and a digest by either.
seed() {
    local name=${1%@*} wanted=$1
    if [[ $1 == *@* && ${name##*/} == *:* ]]; then wanted=${name%:*}@${1#*@}; fi
    digest=$(digest_of "$wanted")
    if [[ -z $digest ]]; then
        retry "pull $1" pull "$wanted"
        digest=$(digest_of "$wanted")
    fi
    [[ $wanted == "$1" ]] || ctr images tag --force "$wanted" "$name" >/dev/null
    echo "$1 is present"
}

digest_of() {
    ctr images list "name==\"$1\"" | awk 'NR == 2 { print $3 }'
}

pull_images() {
    local image digest own
    mkdir -p "$scratch/hosts"
    use_mirror docker.io "$registry_mirror"
    use_mirror registry.k8s.io "$kubernetes_registry_mirror"
    mapfile -t own < <(sed -n 's/^image //p' "$installed_pins")
    for image in "${own[@]}"; do seed "$image"; done
    : >"$state/images"
    for image in "${images[@]}"; do
        seed "$(full_name "$image")"
        echo "$image $digest" >>"$state/images"
    done
}
