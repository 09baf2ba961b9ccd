need_file "$lab/apply.sh"
read_declaration
declare -A image_of
while read -r name image; do image_of[$name]=$image; done <<<"$DECLARED"

look_at_docker
for name in iac-web iac-cache; do
  expect_running "$name" "${image_of[$name]}" "$(say 'once you have run apply.sh (run it again after each change)')"
done
use_copy "$lab"

before=$CONTAINERS
word=$(unseen)
surplus=iac-$word

# stand_in NAME IMAGE
stand_in() {
  local command=(tail -f /dev/null)
  [[ $2 != nginx:* ]] || command=()
  docker run -d --network none --pull never --stop-signal KILL --name "$1" "$2" "${command[@]}"
}

# apply.sh may rightly replace or destroy any iac- container, so all of the learner's are renamed,
# and a stand-in plays iac-web.
hide_containers() {
  local id name
  while read -r id _ name _; do
    [[ $name != iac-* ]] || docker rename "$id" "held-$word-${id:0:12}" || return
  done <<<"$before"
  stand_in iac-web "${image_of['iac-web']}" && stand_in "$surplus" busybox:1.36
}

# It is iac-cache that gets another image, since the learner's own iac-web may hold a port that a new one needs.
outdate_cache() {
  local image=busybox:1.36
  [[ ${image_of['iac-cache']} != "$image" ]] || image=alpine:3.20
  docker rm --force --volumes iac-cache && stand_in iac-cache "$image"
}

put_back() {
  local now id name new=() status=0
  now=$(list_containers) || return
  while read -r id _; do [[ $before == *"$id"* ]] || new+=("$id"); done <<<"$now"
  ((${#new[@]} == 0)) || docker rm --force --volumes "${new[@]}" || status=1
  while read -r id _ name _; do
    [[ $now != *" held-$word-${id:0:12} "* ]] || docker rename "$id" "$name" || status=1
  done <<<"$before"
  return "$status"
}

# A `docker run` that was cut short can still take a name after the first look.
restore_containers() { put_back || put_back || put_back; }

# Keeps the learner's containers out of a sweep such as `docker rm -f $(docker ps -aq)`.
guard=$(scratch)
while read -r id _ name _; do
  [[ $name != iac-* ]] || name=held-$word-${id:0:12}
  printf '%s\n' "$id" "${id:0:12}" "$name"
done <<<"$before" >"$guard/spared"
cat >"$guard/docker" <<EOF
#!/bin/bash
if [[ \$1 =~ ^(rm|stop|kill|restart)\$ || \$1\$2 =~ ^container(rm|stop|kill|restart)\$ ]]; then
  mapfile -t arguments < <(printf '%s\n' "\$@" | grep -vxFf '$guard/spared')
  set -- "\${arguments[@]}"
fi
exec '$(type -P docker)' "\$@"
EOF
chmod +x "$guard/docker"

# expect_applied WHEN
expect_applied() {
  PATH=$guard:$PATH run_script -t 30 "$lab/apply.sh"
  # A container that has no lasting command is still "running" for an instant.
  sleep $((LABYARD_TIME_SCALE < 3 ? LABYARD_TIME_SCALE : 3))
  look_at_docker
  [[ $CONTAINERS == *' iac-cache '* ]] ||
    fail "$(say '{1}, a new iac-cache' "$1")" "$(say 'there is none; apply.sh gave {1}' "$(outcome)")"
  expect_running iac-cache "${image_of['iac-cache']}" "$1"
}

on_exit restore_containers
uninterrupted hide_containers || broken 'the containers could not be set aside'
expect_applied "$(say 'after apply.sh has run with iac-cache missing')"
[[ $(running) != *"$surplus "* ]] ||
  fail "$(say 'apply.sh to destroy {1}, which runs but is not declared' "$surplus")" \
    "$(say 'it still runs; apply.sh gave {1}' "$(outcome)")"

uninterrupted outdate_cache || broken 'iac-cache could not be given another image'
expect_applied "$(say 'after apply.sh has run with iac-cache on another image')"
