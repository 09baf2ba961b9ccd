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
  expect_lines "$(say '{1}, actual.sh to list' "$1")" "$(running)" "$OBSERVED"
}

look_at_docker
expect_observed "$(say 'as things are now')"

word=$(unseen)
tag=localhost/probe-$word:1
other_tag=registry.example/team/probe-$word:1
probes=("iac-$word-local" "iac-$word-hub" "iac-$word-stopped" "iacx-iac-$word" "iac-$word-team")

start_probes() {
  local jobs=() job status=0 idle=(tail -f /dev/null) options=(--network none --pull never)
  docker run -d "${options[@]}" --name "${probes[1]}" docker.io/library/alpine:3.20 "${idle[@]}" &
  jobs+=($!)
  docker create "${options[@]}" --name "${probes[2]}" busybox:1.36 "${idle[@]}" &
  jobs+=($!)
  docker run -d "${options[@]}" --name "${probes[3]}" busybox:1.36 "${idle[@]}" &
  jobs+=($!)
  docker tag busybox:1.36 "$other_tag" &&
    docker run -d "${options[@]}" --name "${probes[4]}" "$other_tag" "${idle[@]}" &
  jobs+=($!)
  docker tag busybox:1.36 "$tag" &&
    docker run -d "${options[@]}" --name "${probes[0]}" "$tag" "${idle[@]}" || status=1
  for job in "${jobs[@]}"; do wait "$job" || status=1; done
  return "$status"
}

remove_probes() {
  docker rm --force --volumes "${probes[@]}"
  docker rmi "$tag" "$other_tag"
}

on_exit remove_probes
uninterrupted start_probes || broken 'the probe containers did not start'
look_at_docker
for index in 0 1 4; do [[ $(running) == *"${probes[index]} "* ]] || broken 'a probe container stopped'; done
started="${probes[0]} ($tag), ${probes[1]} (docker.io/library/alpine:3.20), ${probes[4]} ($other_tag), ${probes[3]}"
expect_observed "$(say 'with {1} running, and {2} not running' "$started" "${probes[2]}")"
