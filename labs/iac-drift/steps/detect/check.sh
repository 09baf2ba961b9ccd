need_file "$lab/detect.sh"
tofu_state "$lab"
use_copy "$lab"

# Somewhere else than the lab directory, so that a script that ignores its argument shows.
project=$(scratch)/iac-drift
cp -a "$COPY" "$project"

# Addresses with a key, an index and a module. OpenTofu lists module.z before the deeper module.a.
word=$(unseen)
mkdir -p "$project/$word"/{inner,outer}
cat >"$project/$word.tf" <<EOF
resource "local_file" "x_$word" {
  for_each = toset(["one", "two"])
  filename = "out/$word-\${each.key}"
  content  = "x"
}

resource "local_file" "y_$word" {
  count    = 2
  filename = "out/$word-\${count.index}"
  content  = "y"
}

module "a_$word" { source = "./$word/outer" }
module "z_$word" { source = "./$word/inner" }
EOF
cat >"$project/$word/outer/main.tf" <<EOF
module "inner" {
  source = "../inner"
  name   = "a"
}
EOF
cat >"$project/$word/inner/main.tf" <<EOF
variable "name" { default = "z" }

resource "local_file" "note" {
  filename = "out/$word-\${var.name}"
  content  = var.name
}
EOF
tofu_in "$project" init
tofu_in "$project" apply -auto-approve
tofu_state "$project"
for address in local_file.cache local_file.motd; do
  holds "$STATE" 'has($address)' --arg address "$address" ||
    fail "$(say '{1} to be still in your code' "$address")" "$(say 'it is gone')"
done

contents() { (cd "$project" && find . -type f -exec sha256sum {} + -o -printf '- %p\n' | sort); }

# detect SITUATION [WORK-DIR]: runs the script, which must leave the project as it is.
detect() {
  local before after changed
  before=$(contents)
  run_script -t 45 "$lab/detect.sh" "${2:-$project}"
  after=$(contents)
  [[ $after != "$before" ]] || return 0
  changed=$(printf '%s\n' "$before" "$after" | sort | uniq -u | sed -E 's#^[^ ]+ +\./##' | sort -u)
  fail "$(say '{1}, detect.sh to leave the work directory as it was' "$1")" "$(say 'added, changed or removed: {1}' "$changed")"
}

# expect_detected SITUATION EXIT-CODE LINE
expect_detected() {
  detect "$1"
  [[ $STATUS == "$2" && $OUT == "$3" ]] || fail "$(say '{1}, exit code {2} and just the line: {3}' "$@")" "$(outcome)"
}

# expect_error SITUATION [WORK-DIR]
expect_error() {
  detect "$@"
  if [[ $STATUS != 1 || $OUT$ERR != *ERROR* ]] || has_line "$OUT" OK; then
    fail "$(say '{1}, exit code 1 and ERROR' "$1")" "$(outcome)"
  fi
}

code=$project/$word-new.tf
echo 'resource "local_file" {' >"$code"
expect_error "$(say 'with code that does not parse')"
rm "$code"
expect_error "$(say 'with a work directory that does not exist')" "$project-$word"

expect_detected "$(say 'with nothing changed')" 0 OK

# An ordinary plan reports drift too. What tells it from a refresh-only one is that it stops here.
cat >"$code" <<EOF
resource "local_file" "new_$word" {
  filename = "out/new-$word"
  content  = "new"
}

resource "terraform_data" "gate_$word" {
  lifecycle {
    precondition {
      condition     = path.module == "elsewhere"
      error_message = "Only an ordinary plan stops here. A refresh-only plan does not."
    }
  }
}

output "new_$word" {
  value = "new"
}
EOF
expect_detected "$(say 'with changes in the code only (new resources and an output), which a refresh-only plan does not count as drift')" 0 OK
rm "$code"

echo 'maintenance window: none' >"$project/out/motd.txt"
expect_detected "$(say 'with out/motd.txt edited')" 2 'DRIFT local_file.motd'
rm "$project/out/cache.conf"
drifted='DRIFT local_file.cache local_file.motd'
expect_detected "$(say 'with out/motd.txt edited and out/cache.conf deleted')" 2 "$drifted"
echo edited | tee "$project/out/$word"-{two,1,a,z} >/dev/null
drifted+=" local_file.x_${word}[\"two\"] local_file.y_${word}[1]"
drifted+=" module.a_$word.module.inner.local_file.note module.z_$word.local_file.note"
expect_detected "$(say 'with drift in resources that have a key, an index or a module as well')" 2 "$drifted"
