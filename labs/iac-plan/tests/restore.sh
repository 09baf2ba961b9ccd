# Docker is slow under emulation, so only the containers that differ are replaced.
set -euo pipefail
saved=$LABYARD_SNAPSHOT/containers
now=$(docker ps --all --format '{{.Names}} {{.State}} {{.Image}}')

mapfile -t extra < <(grep -vxFf "$saved" <<<"$now" | cut -d ' ' -f 1 | grep .)
((${#extra[@]} == 0)) || docker rm --force "${extra[@]}"

while read -r name state image; do
  if grep -qxF "$name $state $image" <<<"$now"; then continue; fi
  command=(tail -f /dev/null)
  [[ $image != nginx:* ]] || command=()
  docker run -d --network none --name "$name" "$image" "${command[@]}"
done <"$saved"
