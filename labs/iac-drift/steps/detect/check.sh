need_file "$lab/detect.sh"
tofu_state "$lab"
use_copy "$lab"

# Somewhere else than the lab directory, so that a script that ignores its argument shows.
project=$(scratch)/iac-drift
cp -a "$COPY" "$project"
word=$(unseen)
printf 'resource "local_file" "%s" {\n  filename = "out/%s"\n  content = "x"\n}\n' "x_$word" "$word" >"$project/$word.tf"
tofu_in "$project" apply -auto-approve
tofu_state "$project"
for address in local_file.cache local_file.motd; do
  holds "$STATE" 'has($address)' --arg address "$address" || fail "$address to be still in your code" 'it is gone'
done

contents() { (cd "$project" && find . -type f -exec sha256sum {} + -o -printf '- %p\n' | sort); }

# detect SITUATION: runs the script, which must leave the project as it is.
detect() {
  local before after
  before=$(contents)
  run_script -t 45 "$lab/detect.sh" "$project"
  after=$(contents)
  [[ $after == "$before" ]] || fail "$1, detect.sh to leave the work directory as it was" \
    "added, changed or removed: $(printf '%s\n' "$before" "$after" | sort | uniq -u | sed -E 's#^[^ ]+ +\./##' | sort -u)"
}

# expect_detected SITUATION EXIT-CODE LINE
expect_detected() {
  detect "$1"
  [[ $STATUS == "$2" && $OUT == "$3" ]] || fail "$1, exit code $2 and just the line: $3" "$(outcome)"
}

code=$project/$word-new.tf
echo 'resource "local_file" {' >"$code"
detect 'with code that does not parse'
if [[ $STATUS != 1 || $OUT$ERR != *ERROR* ]] || has_line "$OUT" OK; then
  fail 'with code that does not parse, exit code 1 and ERROR' "$(outcome)"
fi
rm "$code"

expect_detected 'with nothing changed' 0 OK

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
expect_detected 'with changes in the code only (new resources and an output), which a refresh-only plan does not count as drift' 0 OK
rm "$code"

echo 'maintenance window: none' >"$project/out/motd.txt"
expect_detected 'with out/motd.txt edited' 2 'DRIFT local_file.motd'
rm "$project/out/cache.conf"
expect_detected 'with out/motd.txt edited and out/cache.conf deleted' 2 'DRIFT local_file.cache local_file.motd'
echo edited >"$project/out/$word"
expect_detected 'with a third resource edited as well' 2 "DRIFT local_file.cache local_file.motd local_file.x_$word"
