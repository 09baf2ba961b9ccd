lab=/root/iac1

# Prints `ID STATE NAME IMAGE` for every container.
list_containers() {
  docker ps --all --no-trunc --format '{{.ID}} {{.State}} {{.Names}} {{.Image}}' |
    sed -E 's# (localhost|docker\.io/library)/# #'
}

# Sets CONTAINERS to that list, once an interrupted check has finished cleaning up.
look_at_docker() {
  settle
  CONTAINERS=$(list_containers) || broken 'Docker does not answer'
}

# Prints `NAME IMAGE` for each running iac- container in CONTAINERS.
running() { sed -nE 's/^[^ ]+ running (iac-)/\1/p' <<<"$CONTAINERS"; }

# expect_running NAME [IMAGE [WHEN]]
expect_running() {
  local state name image
  while read -r _ state name image; do
    [[ $name == "$1" ]] || continue
    [[ $state == running ]] || fail "$1 to be running${3:-}" "$1 is not running: its state is $state"
    [[ $image == "${2:-$image}" ]] || fail "$1 to run $2${3:-}" "$1 runs $image"
    return
  done <<<"$CONTAINERS"
  fail "$1 to be running${3:-}" "no container named $1"
}

# entries WHAT TEXT: prints `NAME IMAGE` for each container in the learner's JSON.
entries() {
  local shape='{"containers":[{"name":"...","image":"..."}, ...]}'
  is_json "$2" || fail "$1 to be JSON like $shape" "${2:-nothing}${2:+$'\n(which is not one JSON value)'}"
  holds "$2" 'try (.containers | type == "array" and all(.[]; .name, .image | type == "string" and . != "")) catch false' ||
    fail "$1 to be like $shape, with no name or image missing or empty" "$2"
  # Quoted where it has white space, so that tidying cannot hide a stray blank.
  query "$2" '.containers[] | [.name, .image | if test("\\s") then tojson else . end] | join(" ")'
}

# Sets OBSERVED to the entries that the learner's actual.sh prints now.
observe() {
  run_script "$lab/actual.sh"
  [[ -n $OUT ]] || fail 'actual.sh to print JSON, even when nothing runs' "$(outcome)"
  OBSERVED=$(entries 'the output of actual.sh' "$OUT")
}

# expect_settled FILE: the saved plan is empty, and Docker and the learner's tools agree with it.
expect_settled() {
  local plan desired
  plan=$(text_of "$lab/$1")
  [[ $plan == *'no changes'* ]] || fail "$1 to say \"no changes\"" "${plan:-an empty file}"
  [[ $'\n'$plan != *$'\n'[-+~]* ]] || fail "no line in $1 that starts with +, - or ~" "$plan"

  desired=$(text_of "$lab/desired.json")
  desired=$(entries desired.json "$desired")
  look_at_docker
  expect_running iac-web
  expect_running iac-cache
  expect_lines 'the running iac- containers to be those in desired.json' "$desired" "$(running)"
  use_copy "$lab"
  observe
  expect_lines 'actual.sh to report just what desired.json says' "$desired" "$OBSERVED"
}

# Reads desired.yaml. Sets DECLARED to its `NAME IMAGE` lines. For each entry, $VARIANTS/NAME.yaml
# is the same text with another image for that entry, and NAME.txt has the lines to match.
read_declaration() {
  local status=0
  need_file "$lab/desired.yaml"
  VARIANTS=$(scratch)
  DECLARED=$(
    python3 -I - "$lab/desired.yaml" "$VARIANTS" <<'PYTHON'
import random, sys, yaml
from pathlib import Path

IMAGES = ["alpine:3.20", "busybox:1.36", "python:3.12-alpine", "nginx:1.27-alpine"]
NAMES = ["iac-cache", "iac-web"]


def fail(expected, found):
    print(expected, found, sep="\n")
    sys.exit(3)


def fields(node):
    """A mapping's pairs with their repeats, which loading it would drop."""
    return [(str(key.value), value) for key, value in node.value] if node.id == "mapping" else []


def scalar(pairs, key):
    values = [value for name, value in pairs if name == key]
    if len(values) != 1:
        fail(f"one {key}: in each entry", f"an entry with {len(values)}")
    if values[0].id != "scalar":
        fail(f"a plain value after {key}:", f"a {values[0].id}")
    return values[0]


def entries(text):
    """Each entry's name, with the node of its image."""
    documents = [node for node in yaml.compose_all(text) if node.value]
    if len(documents) != 1:
        fail("one YAML document in desired.yaml", len(documents))
    top = fields(documents[0])
    if [key for key, _ in top] != ["containers"]:
        fail("containers: as the only top-level key", ", ".join(key for key, _ in top) or "no keys")
    containers = top[0][1]
    if containers.id == "sequence":
        named = [(scalar(fields(entry), "name").value, entry) for entry in containers.value]
    else:
        named = fields(containers)
    if sorted(name for name, _ in named) != NAMES:
        fail("just the two entries iac-web and iac-cache", ", ".join(name for name, _ in named) or "none")
    return [(name, scalar(fields(entry), "image")) for name, entry in named]


def lines(declared):
    return "\n".join(f"{name} {image.value.strip()}" for name, image in declared)


try:
    with open(sys.argv[1], "rb") as file:
        text = file.read(65536).decode()
    declared = entries(text)
except (yaml.YAMLError, UnicodeError, RecursionError) as error:
    fail("desired.yaml to be valid YAML", error)
for name, image in declared:
    if image.value.strip() not in IMAGES:
        fail(f"the image of {name} to be one of {', '.join(IMAGES)}", image.value or "no image")
tokens = list(yaml.scan(text))
keys = [getattr(key, "value", None) for mark, key in zip(tokens, tokens[1:]) if mark.id == "?"]
if keys.count("image") > 2:
    fail("two image: lines in the whole file", keys.count("image"))

unused = [other for other in IMAGES if other not in lines(declared)]
for (name, image), other in zip(declared, random.sample(unused, 2)):
    start, end = image.start_mark.index, image.end_mark.index
    variant = text[:start] + text[start:end].replace(image.value.strip(), other) + text[end:]
    Path(sys.argv[2], f"{name}.yaml").write_bytes(variant.encode())
    Path(sys.argv[2], f"{name}.txt").write_text(lines(entries(variant)))
print(lines(declared))
PYTHON
  ) || status=$?
  ((status != 3)) || fail "${DECLARED%%$'\n'*}" "${DECLARED#*$'\n'}"
  ((status == 0)) || broken 'desired.yaml could not be read: it takes python3 with PyYAML'
}
