need_file "$lab/parse.sh"
read_declaration
use_copy "$lab"

# expect_parsed LINES WHEN
expect_parsed() {
  local json parsed
  json=$OUT
  if $writes; then json=$(text_of "$COPY/desired.json"); fi
  [[ -n $json ]] || fail "$(say 'parse.sh to write desired.json or to print the JSON')" "$(outcome)"
  parsed=$(entries "$(say 'the result of parse.sh')" "$json")
  expect_lines "$(say '{1}, parse.sh to give these names and images' "$2")" "$1" "$parsed"
}

# An empty file, so that one left from an earlier run cannot stand in for the script's work.
rm -rf "$COPY/desired.json"
touch -d @0 "$COPY/desired.json"
run_script "$lab/parse.sh"
if [[ -s $COPY/desired.json ]]; then writes=true; else writes=false; fi
expect_parsed "$DECLARED" "$(say 'for your desired.yaml')"

for name in iac-web iac-cache; do
  cp --remove-destination "$VARIANTS/$name.yaml" "$COPY/desired.yaml"
  if $writes; then touch -d @0 "$COPY/desired.json"; fi
  run_script "$lab/parse.sh"
  expect_parsed "$(<"$VARIANTS/$name.txt")" "$(say 'after the image of {1} is changed in desired.yaml' "$name")"
done

[[ -s $lab/desired.json ]] ||
  fail "$(say 'parse.sh, which works, to be run, with its result in desired.json')" "$(say 'that file is missing or empty')"
saved=$(text_of "$lab/desired.json")
saved=$(entries desired.json "$saved")
expect_lines "$(say 'desired.json to be up to date (run parse.sh again), with')" "$DECLARED" "$saved"
