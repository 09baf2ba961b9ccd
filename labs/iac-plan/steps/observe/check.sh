need_file "$lab/actual.sh"
use_copy "$lab"

# expect_observed WHEN
expect_observed() {
  local state name
  observe
  # Whether a paused or restarting container counts as running is the learner's choice.
  while read -r _ state name _; do
    [[ $state != @(paused|restarting) ]] || OBSERVED=$(sed "/^$name /d" <<<"$OBSERVED")
  done <<<"$CONTAINERS"
  expect_lines "$1, actual.sh to list" "$(running)" "$OBSERVED"
}

look_at_docker
expect_observed 'as things are now'

word=$(unseen)
tag=localhost/probe-$word:1
probes=("iac-$word-local" "iac-$word-hub" "iac-$word-stopped" "iacx-iac-$word")

start_probes() {
  local jobs=() job status=0 idle=(tail -f /dev/null) options=(--network none --pull never)
  docker run -d "${options[@]}" --name "${probes[1]}" docker.io/library/alpine:3.20 "${idle[@]}" &
  jobs+=($!)
  docker create "${options[@]}" --name "${probes[2]}" busybox:1.36 "${idle[@]}" &
  jobs+=($!)
  docker run -d "${options[@]}" --name "${probes[3]}" busybox:1.36 "${idle[@]}" &
  jobs+=($!)
  docker tag busybox:1.36 "$tag" &&
    docker run -d "${options[@]}" --name "${probes[0]}" "$tag" "${idle[@]}" || status=1
  for job in "${jobs[@]}"; do wait "$job" || status=1; done
  return "$status"
}

remove_probes() {
  docker rm --force --volumes "${probes[@]}"
  docker rmi "$tag"
}

on_exit remove_probes
uninterrupted start_probes || broken 'the probe containers did not start'
look_at_docker
[[ $(running) == *"${probes[0]} "* && $(running) == *"${probes[1]} "* ]] || broken 'a probe container stopped'
expect_observed "with ${probes[0]} (image $tag), ${probes[1]} (image docker.io/library/alpine:3.20) and ${probes[3]} running, and ${probes[2]} not running"
