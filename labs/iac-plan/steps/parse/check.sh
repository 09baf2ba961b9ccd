need_file "$lab/parse.sh"
read_declaration
use_copy "$lab"

# expect_parsed LINES WHEN
expect_parsed() {
  local json parsed
  json=$OUT
  if $writes; then json=$(text_of "$COPY/desired.json"); fi
  [[ -n $json ]] || fail 'parse.sh to write desired.json or to print the JSON' "$(outcome)"
  parsed=$(entries 'the result of parse.sh' "$json")
  expect_lines "$2, parse.sh to give these names and images" "$1" "$parsed"
}

# An empty file, so that one left from an earlier run cannot stand in for the script's work.
rm -rf "$COPY/desired.json"
touch -d @0 "$COPY/desired.json"
run_script "$lab/parse.sh"
if [[ -s $COPY/desired.json ]]; then writes=true; else writes=false; fi
expect_parsed "$DECLARED" 'for your desired.yaml'

for name in iac-web iac-cache; do
  cp --remove-destination "$VARIANTS/$name.yaml" "$COPY/desired.yaml"
  if $writes; then touch -d @0 "$COPY/desired.json"; fi
  run_script "$lab/parse.sh"
  expect_parsed "$(<"$VARIANTS/$name.txt")" "after the image of $name is changed in desired.yaml"
done

# Printing the JSON is enough, but a file that is there has to be right.
if $writes || [[ -e $lab/desired.json ]]; then
  saved=$(text_of "$lab/desired.json")
  saved=$(entries desired.json "$saved")
  expect_lines 'desired.json to be up to date (run parse.sh again), with' "$DECLARED" "$saved"
fi
