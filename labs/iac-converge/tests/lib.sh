set -eu
cd /root/iac-conv
export TF_DISABLE_PLUGIN_TLS=1

# script NAME: saves stdin as an executable script.
script() { cat >"$1" && chmod +x "$1"; }

# edit FILE SED-SCRIPT: a near miss is a right answer with one edit, which must not miss its mark.
edit() {
  local before
  before=$(<"$1")
  sed -i "$2" "$1"
  [[ $(<"$1") != "$before" ]]
}

apply() { tofu apply -auto-approve; }
init_and_apply() { tofu init && apply; }

write_imperative() {
  printf '%s\n' alice bob carol >users.txt
  script imperative.sh <<'EOF'
#!/bin/bash
mkdir -p "$2"
while read -r name; do
  echo "user $name" >"$2/$name.txt"
  echo "$name" >>"$2/registry.log"
done <"$1"
EOF
}

run_imperative() { bash imperative.sh /root/iac-conv/users.txt /root/iac-conv/imp; }

write_users_tf() {
  cat >main.tf <<'EOF'
locals {
  names = compact(split("\n", file("${path.module}/users.txt")))
}

resource "local_file" "user" {
  for_each = toset(local.names)
  filename = "${path.module}/decl/${each.key}.txt"
  content  = "user ${each.key}\n"
}
EOF
}

# A resource that no task asks for, and that changes whenever the list of names does.
write_index() {
  printf 'resource "local_file" "index" {\n  filename = "index.txt"\n  content  = length(%s)\n}\n' "$1" >index.tf
}

remove_carol() {
  edit users.txt /carol/d
  tofu plan -out=/root/iac-conv/remove.tfplan
  tofu apply remove.tfplan
}

write_orphans() {
  touch decl/mallory.txt
  echo mallory.txt >orphans.txt
  script orphans.sh <<'EOF'
#!/bin/bash
known=$(tofu -chdir="$2" show -json | jq -r '.values.root_module.resources[].values.filename | split("/")[-1]')
ls "$1" | grep -vxF "$known"
EOF
}

# write_demo DIR LOOP FILE CONTENT: starts a project and enters it.
write_demo() {
  mkdir "$1"
  cd "$1"
  cat >main.tf <<EOF
variable "names" {
  type    = list(string)
  default = ["a", "b", "c"]
}

resource "local_file" "n" {
  $2
  filename = "out/\${$3}.txt"
  content  = "\${$4}\n"
}
EOF
}

count_demo() {
  write_demo count-demo 'count = length(var.names)' count.index 'var.names[count.index]'
  init_and_apply
  printf '%s\n' 'local_file.n[0] replace' 'local_file.n[1] replace' 'local_file.n[2] delete' >shift.txt
}

foreach_demo() {
  write_demo foreach-demo 'for_each = toset(var.names)' each.key each.key
  init_and_apply
  echo 'local_file.n["a"] delete' >drop.txt
}

set_names() { edit main.tf "s/default = .*/default = $1/"; }

# plan_without_a PLAN-FILE
plan_without_a() {
  set_names '["b", "c"]'
  tofu plan -out="$1"
  set_names '["a", "b", "c"]'
}

key_by_name() {
  cd count-demo
  edit main.tf 's/count = .*/for_each = { for i, name in var.names : name => i }/
    s/var.names\[count.index\]/each.key/; s/count.index/each.value/'
}

# write_moves INDEX KEY [INDEX KEY]...
write_moves() { printf 'moved {\n  from = local_file.n[%s]\n  to   = local_file.n["%s"]\n}\n' "$@" >>main.tf; }

write_converge() {
  script converge.sh <<'EOF'
#!/bin/bash
tofu -chdir="$1" apply -auto-approve || { echo 'error: apply'; exit 1; }
tofu -chdir="$1" plan -detailed-exitcode
case $? in
  0) ;;
  2) echo not-converged; exit 2 ;;
  *) echo 'error: plan'; exit 1 ;;
esac
strays=$("$(dirname "$0")/orphans.sh" "$2" "$1")
[[ -z $strays ]] || { echo stray $strays; exit 3; }
echo converged
EOF
}
