set -eu
cd /root/iac1

# script NAME: saves stdin as an executable script.
script() { cat >"$1" && chmod +x "$1"; }

# edit FILE SED-SCRIPT: a near miss is a right answer with one edit, which must not miss its mark.
edit() {
  local before
  before=$(<"$1")
  sed -i "$2" "$1"
  [[ $(<"$1") != "$before" ]]
}

write_declaration() {
  cat >desired.yaml <<'EOF'
containers:
  - name: iac-web
    image: nginx:1.27-alpine
  - name: iac-cache
    image: "alpine:3.20"
EOF
}

write_parse() {
  script parse.sh <<'EOF'
#!/bin/bash
awk '$2 == "name:" {name = $3} $1 == "image:" {print name, $2}' /root/iac1/desired.yaml |
  tr -d '"' |
  jq -Rn '{containers: [inputs | split(" ") | {name: .[0], image: .[1]}]}' >/root/iac1/desired.json
EOF
}

write_actual() {
  script actual.sh <<'EOF'
#!/bin/bash
docker ps --format '{{json .}}' | jq -s '{containers: map(select(.Names | startswith("iac-"))
  | {name: .Names, image: (.Image | ltrimstr("localhost/") | ltrimstr("docker.io/library/"))})}'
EOF
}

write_plan() {
  script plan.sh <<'EOF'
#!/bin/bash
[[ -f $1 && -f $2 ]] || exit 1
changes=$(jq -rs 'map(.containers | map({(.name): .image}) | add // {}) as [$want, $have]
  | $want + $have | keys[]
  | if $have[.] == null then "+ create \(.)"
    elif $want[.] == null then "- destroy \(.)"
    elif $want[.] != $have[.] then "~ update \(.)"
    else empty end' "$1" "$2") || exit 1
echo "${changes:-no changes}"
[[ -z $changes ]] || exit 2
EOF
}

write_apply() {
  script apply.sh <<'EOF'
#!/bin/bash
cd "$(dirname "$0")" || exit 1
./actual.sh >actual.json
./plan.sh desired.json actual.json | while read -r _ action name; do
  [[ $action == destroy || $action == update ]] && docker rm -f "$name"
  [[ $action == create || $action == update ]] || continue
  image=$(jq -r --arg name "$name" '.containers[] | select(.name == $name).image' desired.json)
  command='tail -f /dev/null'
  [[ $image == nginx:* ]] && command=''
  docker run -d --network none --name "$name" "$image" $command
done
EOF
}

start_by_hand() {
  docker run -d --network none --name iac-web nginx:1.27-alpine &
  docker run -d --network none --name iac-cache alpine:3.20 tail -f /dev/null
  wait $!
}

# Prints a plan against the last snapshot, or against a new one.
stale_plan() { ./plan.sh desired.json actual.json || (($? == 2)); }
fresh_plan() { ./actual.sh >actual.json && stale_plan; }
