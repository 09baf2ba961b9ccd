# shellcheck shell=bash disable=SC2154
# Docker's containers, images, volumes and networks. The files in volumes are watched like any others.
# Commands here may fail: whatever stays different is found and said afterwards.

# One curl asks for all the lists, since each process is slow under emulation.
describe_docker() {
  local lists
  [[ -S /run/docker.sock ]] || return 0
  lists=$(curl -fs --fail-early --unix-socket /run/docker.sock \
    http://localhost/{'containers/json?all=1',images/json,networks,volumes}) || return 0
  jq -rs '"Docker\trunning\t-",
    (.[0][] | "container \(.Names[0] | ltrimstr("/"))\t\(.State) \(.ImageID) \(.NetworkSettings.Networks // {} | keys)\t"
      + ([.Id] + ([.Mounts[]?.Source] | sort) | join("\t"))),
    (.[1][] | "image \(if .RepoTags | length > 0 then .RepoTags[] else .Id end)\t\(.Id)\t-"),
    (.[2][] | select(.Name | IN("bridge", "host", "none") | not) | "network \(.Name)\t-\t\(.Id)"),
    (.[3].Volumes[]? | "volume \(.Name)\t-\t-")' <<<"$lists"
}

# Without its lists from the time of the snapshot, all that Docker has would seem new.
had_docker() { [[ $'\n'$(<"$1/state") == *$'\nDocker\t'* ]]; }

# with_each COMMAND...: runs `docker COMMAND` on the lines of stdin, if there are any.
with_each() { xargs -rd '\n' docker "$@" &>/dev/null || true; }

remove_new_from_docker() {
  local before name id
  had_docker "$1" || return 0
  before=$(<"$1/state")
  only container "$lists/state" "$1/state" | while IFS=$'\t' read -r _ _ id _; do
    [[ $before == *"$id"* ]] || echo "$id"
  done | with_each rm --force
  only network "$lists/state" "$1/state" | cut -f3 | with_each network rm
  only volume "$lists/state" "$1/state" | cut -f1 | with_each volume rm
  only volume "$1/state" "$lists/state" | cut -f1 | while read -r name; do with_each volume create <<<"$name"; done

  only image "$1/state" "$lists/state" | while IFS=$'\t' read -r name id _; do
    [[ $name == "$id" ]] || with_each tag "$id" <<<"$name"
  done
  only image "$lists/state" "$1/state" | while IFS=$'\t' read -r name id _; do
    if [[ $before != *"$id"* ]]; then
      echo "$id"
    elif [[ $name != "$id" && $before != *"image $name"$'\t'* ]]; then
      echo "$name"
    fi
  done | with_each rmi --force
}

# Stops the containers that have a changed path mounted. Succeeds if there were any.
stop_affected_containers() {
  local fields source changed ids=()
  had_docker "$1" || return 1
  changed=$'\n'$(tr '\0' '\n' <"$lists/changed")$'\n'
  while IFS=$'\t' read -ra fields; do
    [[ ${fields[0]} == container\ * && ${fields[1]} == running\ * ]] || continue
    for source in "${fields[@]:3}"; do
      [[ $changed != *$'\n'"$source"[/$'\n']* ]] || ids+=("${fields[2]}")
    done
  done <"$1/state"
  ((${#ids[@]})) || return 1
  docker kill "${ids[@]}" &>/dev/null || true
}

# Gives the containers that are still there their names and states again.
restore_containers() {
  local name state id name_now state_now
  had_docker "$1" || return 0
  describe_docker | sort >"$lists/docker"
  only container "$1/state" "$lists/docker" | while IFS=$'\t' read -r name state id _; do
    read -r _ name_now state_now _ < <(grep "^container .*$id" "$lists/docker") || continue
    [[ $name_now == "$name" ]] || with_each rename "$id" <<<"$name"
    [[ $state_now != paused ]] || with_each unpause <<<"$id"
    case ${state%% *} in
      running | restarting) with_each start <<<"$id" ;;
      paused) with_each start <<<"$id" && with_each pause <<<"$id" ;;
      *) with_each stop -t 0 <<<"$id" ;;
    esac
  done
}

# Prints the snapshot's containers in which a file has been written since, other than what any server writes.
written_containers() {
  local thing id layer
  while IFS=$'\t' read -r thing _ id _; do
    layer=/data/docker/image/overlay2/layerdb/mounts/$id/mount-id
    [[ $thing == container\ * && -f $layer ]] || continue
    layer=/data/docker/overlay2/$(<"$layer")/diff
    [[ -z $(find "$layer" \( -path "$layer/run" -o -path "$layer/var/run" -o -path "$layer/var/log" \
      -o -path "$layer/var/cache" \) -prune -o ! -type d -cnewer "$1/stamp" -print -quit) ]] || echo "$thing"
  done <"$1/state"
}
