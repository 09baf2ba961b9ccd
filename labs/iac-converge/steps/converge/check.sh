need_file "$lab/converge.sh"
tofu_state "$lab"
use_copy "$lab"

# expect_verdict SITUATION WORK-DIR MANAGED-DIR EXIT-CODE WORD [FILE-NAME]
expect_verdict() {
  local lines verdicts
  run_script -t 45 "$lab/converge.sh" "$2" "$3"
  lines=$OUT$'\n'$ERR
  verdicts=$(sed -n "/^$5/p" <<<"$lines")
  if [[ $STATUS == "$4" && -n $verdicts && $verdicts == *"${6:-}"* ]]; then
    [[ $5 == converged ]] || ! has_line "$lines" converged || fail "$(say '{1}, only the verdict {2}' "$1" "$5")" "$(outcome)"
  elif (($# > 5)); then
    fail "$(say '{1}, exit code {2} and a line that starts with "{3}" and names {4}' "$1" "${@:4}")" "$(outcome)"
  else
    fail "$(say '{1}, exit code {2} and a line that starts with "{3}"' "$1" "${@:4}")" "$(outcome)"
  fi
}

# file_resource FILENAME CONTENT-EXPRESSION
file_resource() { printf 'resource "local_file" "note" {\n  filename = "${path.module}/%s"\n  content = %s\n}\n' "$@"; }

word=$(unseen)
template=$(scratch)
tofu_fixture "$template" <<<"$(file_resource "site/$word.txt" '"hello"')"

# Sets `project` to a new copy of the template: initialised, and never applied.
new_project() {
  project=$(scratch)
  cp -a "$template/." "$project"
  mkdir "$project/site"
}

new_project
echo 'resource "local_file" {' >>"$project/main.tf"
expect_verdict "$(say 'for a project whose code does not parse')" "$project" "$project/site" 1 error

new_project
expect_verdict "$(say 'for a new, sound project')" "$project" "$project/site" 0 converged
[[ -f $project/site/$word.txt ]] ||
  fail "$(say 'converge.sh to apply')" "$(say 'it said "converged" without creating the files')"

stray=$(unseen).txt
touch "$project/site/$stray"
expect_verdict "$(say 'for a project with an unknown file')" "$project" "$project/site" 3 stray "$stray"
with_stray=$project

new_project
file_resource "site/$word.txt" 'timestamp()' >"$project/main.tf"
touch "$project/site/$stray"
expect_verdict "$(say 'for a project with content = timestamp() and an unknown file')" "$project" "$project/site" 2 not-converged

new_project
file_resource "main.tf/$word.txt" '"a file cannot be made inside a file"' >"$project/main.tf"
expect_verdict "$(say 'for a project that plans well but whose apply fails')" "$project" "$project/site" 1 error

new_project
file_resource "site/$word.txt" local.content >"$project/main.tf"
echo "locals { content = fileexists(\"site/$word.txt\") ? file(\"missing\") : \"hello\" }" >>"$project/main.tf"
expect_verdict "$(say 'for a project whose apply works but whose next plan fails')" "$project" "$project/site" 1 error

# The task has the verdict name one file, so mallory is the only stray here.
mkdir -p "$COPY/decl"
managed=$(query "$STATE" '.[].filename // empty | split("/")[-1]')
for file in "$COPY"/decl/*; do has_line "$managed" "${file##*/}" || rm -rf "$file"; done
touch "$COPY/decl/mallory.txt"
expect_verdict "$(say 'for a copy of {1}' "$lab")" "$lab" "$lab/decl" 3 stray mallory.txt

# An empty script does nothing in any language.
: >"$COPY/orphans.sh"
run_script -t 45 "$lab/converge.sh" "$with_stray" "$with_stray/site"
[[ $STATUS != 3 || $OUT$ERR != *"$stray"* ]] ||
  fail "$(say 'converge.sh to call {1}' "$lab/orphans.sh")" "$(say 'it finds the unknown files without that script')"
