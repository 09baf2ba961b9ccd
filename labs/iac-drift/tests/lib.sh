set -eu
cd /root/iac-drift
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

write_baseline() {
  cat >main.tf <<'EOF'
variable "rules" {
  type    = list(string)
  default = ["allow 443"]
}

resource "local_file" "fw" {
  filename = "${path.module}/out/firewall.rules"
  content  = "${join("\n", var.rules)}\n"
}

resource "local_file" "motd" {
  filename = "${path.module}/out/motd.txt"
  content  = "maintenance window: sun 02:00\n"
}
EOF
}

open_port() { echo 'allow 8443' >>out/firewall.rules; }
absorb_port() { edit main.tf 's/"allow 443"/&, "allow 8443"/'; }
spoil_motd() { echo 'maintenance window: none' >out/motd.txt; }

write_cache() {
  cat >cache.tf <<'EOF'
resource "local_file" "cache" {
  filename = "out/cache.conf"
  content  = "cache v1\n"
  lifecycle { ignore_changes = [content] }
}
EOF
}

tamper_and_plan() {
  echo 'cache tampered' >out/cache.conf
  tofu plan >ignore.txt
}

# The first of the three experiments, from adding the resource to repairing its file.
repair_cache() {
  write_cache
  apply
  tamper_and_plan
  apply
}

restrict_rules() {
  chmod 600 out/firewall.rules
  echo perm=0 >perm.txt
}

write_detect() {
  script detect.sh <<'EOF'
#!/bin/bash
plan=$(mktemp)
trap 'rm -f "$plan"' EXIT
cd "$1" || { echo ERROR; exit 1; }
tofu plan -refresh-only -out="$plan" >/dev/null || { echo ERROR; exit 1; }
drift=$(tofu show -json "$plan" | jq -r '[.resource_drift[]?.address] | sort | join(" ")')
[[ -z $drift ]] || { echo "DRIFT $drift"; exit 2; }
echo OK
EOF
}
