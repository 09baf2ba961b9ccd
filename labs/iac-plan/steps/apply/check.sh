need_file "$lab/apply.sh"
read_declaration
declare -A image_of
while read -r name image; do image_of[$name]=$image; done <<<"$DECLARED"

look_at_docker
expect_running iac-web "${image_of['iac-web']}"
expect_running iac-cache "${image_of['iac-cache']}"
use_copy "$lab"

before=$CONTAINERS
word=$(unseen)

# apply.sh may rightly replace or destroy any iac- container, so all of the learner's are renamed,
# and a stand-in plays iac-web.
hide_containers() {
  local id name command=(tail -f /dev/null)
  while read -r id _ name _; do
    [[ $name != iac-* ]] || docker rename "$id" "held-$word-${id:0:12}" || return
  done <<<"$before"
  [[ ${image_of['iac-web']} != nginx:* ]] || command=()
  docker run -d --network none --pull never --name iac-web "${image_of['iac-web']}" "${command[@]}"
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

on_exit restore_containers
uninterrupted hide_containers || broken 'the containers could not be set aside'
PATH=$guard:$PATH run_script -t 30 "$lab/apply.sh"

# A container that has no lasting command is still "running" for an instant.
sleep $((LABYARD_TIME_SCALE < 3 ? LABYARD_TIME_SCALE : 3))
look_at_docker
[[ $CONTAINERS == *' iac-cache '* ]] ||
  fail 'apply.sh to start iac-cache when it is missing' "no new iac-cache; apply.sh gave $(outcome)"
expect_running iac-cache "${image_of['iac-cache']}" ' after apply.sh has had to create it'
