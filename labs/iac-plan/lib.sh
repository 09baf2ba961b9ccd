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
  local state name image expected
  expected=$(say '{1} to be running' "$1")
  [[ -z ${2:-} ]] || expected=$(say '{1} to be running {2}' "$1" "$2")
  [[ -z ${3:-} ]] || expected=$(say '{1}, {2}' "$3" "$expected")
  while read -r _ state name image; do
    [[ $name == "$1" ]] || continue
    [[ $state == running ]] || fail "$expected" "$(say '{1} is not running: its state is {2}' "$1" "$state")"
    [[ $image == "${2:-$image}" ]] || fail "$expected" "$(say '{1} runs {2}' "$1" "$image")"
    return
  done <<<"$CONTAINERS"
  fail "$expected" "$(say 'no container named {1}' "$1")"
}

# entries WHAT TEXT: prints `NAME IMAGE` for each container in the learner's JSON.
entries() {
  local shape='{"containers":[{"name":"...","image":"..."}, ...]}'
  is_json "$2" ||
    fail "$(say '{1} to be JSON like {2}' "$1" "$shape")" "${2:+$(say 'a text that is not one JSON value: {1}' "$2")}"
  holds "$2" 'try (.containers | type == "array" and all(.[]; .name, .image | type == "string" and . != "")) catch false' ||
    fail "$(say '{1} to be like {2}, with no name or image missing or empty' "$1" "$shape")" "$2"
  # Quoted where it has white space, so that tidying cannot hide a stray blank.
  query "$2" '.containers[] | [.name, .image | if test("\\s") then tojson else . end] | join(" ")'
}

# Sets OBSERVED to the entries that the learner's actual.sh prints now.
observe() {
  run_script "$lab/actual.sh"
  [[ -n $OUT ]] || fail "$(say 'actual.sh to print JSON, even when nothing runs')" "$(outcome)"
  OBSERVED=$(entries "$(say 'the output of actual.sh')" "$OUT")
}

# expect_settled FILE: the saved plan is empty, and Docker and the learner's tools agree with it.
expect_settled() {
  local plan desired
  plan=$(text_of "$lab/$1")
  [[ $plan == *'no changes'* ]] || fail "$(say '{1} to say "no changes"' "$1")" "${plan:-$(say 'an empty file')}"
  [[ $'\n'$plan != *$'\n'[-+~]* ]] || fail "$(say 'no line in {1} that starts with +, - or ~' "$1")" "$plan"

  desired=$(text_of "$lab/desired.json")
  desired=$(entries desired.json "$desired")
  read_declaration
  expect_lines "$(say 'desired.json to be up to date (run parse.sh again), with')" "$DECLARED" "$desired"
  look_at_docker
  expect_running iac-web
  expect_running iac-cache
  expect_lines "$(say 'the running iac- containers to be those in desired.json')" "$desired" "$(running)"
  use_copy "$lab"
  observe
  expect_lines "$(say 'actual.sh to report just what desired.json says')" "$desired" "$OBSERVED"
}

# is_newer_than CONTAINER FILE: whether it was created after the file was last written.
is_newer_than() {
  local created
  created=$(docker container inspect --format '{{.Created}}' "$1") || broken 'Docker does not answer'
  (($(date -d "$created" +%s%N) > $(date -r "$2" +%s%N)))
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


def fail(rule, found, subject=""):
    """The shell words the reason, in the learner's language."""
    print(rule, subject)
    print(found)
    sys.exit(3)


def fields(node):
    """A mapping's pairs with their repeats, which loading it would drop."""
    return [(str(key.value), value) for key, value in node.value] if node.id == "mapping" else []


def scalar(pairs, key):
    values = [value for name, value in pairs if name == key]
    if len(values) != 1:
        fail("one-key", len(values), key)
    if values[0].id != "scalar":
        fail("plain-value", "", key)
    return values[0]


def entries(text):
    """Each entry's name, with the node of its image."""
    documents = [node for node in yaml.compose_all(text) if node.value]
    if len(documents) != 1:
        fail("one-document", len(documents))
    top = fields(documents[0])
    if [key for key, _ in top] != ["containers"]:
        fail("top-level", ", ".join(key for key, _ in top))
    containers = top[0][1]
    if containers.id == "sequence":
        named = [(scalar(fields(entry), "name").value, entry) for entry in containers.value]
    else:
        named = fields(containers)
    if sorted(name for name, _ in named) != NAMES:
        fail("entries", ", ".join(name for name, _ in named))
    return [(name, scalar(fields(entry), "image")) for name, entry in named]


def lines(declared):
    return "\n".join(f"{name} {image.value.strip()}" for name, image in declared)


try:
    with open(sys.argv[1], "rb") as file:
        text = file.read(65536).decode()
    declared = entries(text)
except (yaml.YAMLError, UnicodeError, RecursionError) as error:
    fail("yaml", error)
for name, image in declared:
    if image.value.strip() not in IMAGES:
        fail("image", image.value, f"{name} {', '.join(IMAGES)}")
tokens = list(yaml.scan(text))
keys = [getattr(key, "value", None) for mark, key in zip(tokens, tokens[1:]) if mark.id == "?"]
if keys.count("image") > 2:
    fail("two-images", keys.count("image"))

unused = [other for other in IMAGES if other not in lines(declared)]
for (name, image), other in zip(declared, random.sample(unused, 2)):
    start, end = image.start_mark.index, image.end_mark.index
    variant = text[:start] + text[start:end].replace(image.value.strip(), other) + text[end:]
    Path(sys.argv[2], f"{name}.yaml").write_bytes(variant.encode())
    Path(sys.argv[2], f"{name}.txt").write_text(lines(entries(variant)))
print(lines(declared))
PYTHON
  ) || status=$?
  ((status != 3)) || refuse_declaration
  ((status == 0)) || broken 'desired.yaml could not be read: it takes python3 with PyYAML'
}

# DECLARED holds the rule that desired.yaml breaks with its subject, and below them what was found.
refuse_declaration() {
  local rule subject images found
  { read -r rule subject images && found=$(cat); } <<<"$DECLARED"
  case $rule in
    yaml) fail "$(say 'desired.yaml to be valid YAML')" "$found" ;;
    one-document) fail "$(say 'one YAML document in desired.yaml')" "$found" ;;
    top-level) fail "$(say 'containers: as the only top-level key')" "$found" ;;
    entries) fail "$(say 'just the two entries iac-web and iac-cache')" "$found" ;;
    one-key) fail "$(say 'one {1}: in each entry' "$subject")" "$(say 'an entry with {1}' "$found")" ;;
    plain-value) fail "$(say 'a plain value after {1}:' "$subject")" "$(say 'a list or a mapping')" ;;
    image) fail "$(say 'the image of {1} to be one of {2}' "$subject" "$images")" "$found" ;;
    two-images) fail "$(say 'two image: lines in the whole file')" "$found" ;;
  esac
}

# The reasons of all the steps in Japanese. The translation is model-written.
translate ja <<'END'
{1} to be running
  {1} が実行中であること
{1} to be running {2}
  {1} がイメージ {2} で実行中であること
{1}, {2}
  {1}、{2}
{1} is not running: its state is {2}
  {1} は実行中ではありません。状態は {2} です
{1} runs {2}
  {1} のイメージは {2} です
no container named {1}
  {1} という名前のコンテナがありません
{1} to be JSON like {2}
  {1} が {2} の形の JSON であること
a text that is not one JSON value: {1}
  1 つの JSON 値として読めないテキスト: {1}
{1} to be like {2}, with no name or image missing or empty
  {1} が {2} の形で、name と image に欠けや空の値がないこと
actual.sh to print JSON, even when nothing runs
  何も動いていないときも、actual.sh が JSON を出力すること
the output of actual.sh
  actual.sh の出力
{1} to say "no changes"
  {1} に "no changes" と書かれていること
no line in {1} that starts with +, - or ~
  {1} に +、-、~ で始まる行がないこと
desired.json to be up to date (run parse.sh again), with
  desired.json が最新で（parse.sh を実行し直してください）、次の内容であること
the running iac- containers to be those in desired.json
  実行中の iac- コンテナが desired.json と一致すること
actual.sh to report just what desired.json says
  actual.sh の出力が desired.json と一致すること
desired.yaml to be valid YAML
  desired.yaml が正しい YAML であること
one YAML document in desired.yaml
  desired.yaml の YAML ドキュメントが 1 つであること
containers: as the only top-level key
  トップレベルのキーが containers: だけであること
just the two entries iac-web and iac-cache
  項目が iac-web と iac-cache の 2 つだけであること
one {1}: in each entry
  各項目に {1}: が 1 つあること
an entry with {1}
  {1} 個ある項目
a plain value after {1}:
  {1}: の値が単純な値であること
a list or a mapping
  リストまたはマッピング
the image of {1} to be one of {2}
  {1} のイメージが {2} のいずれかであること
two image: lines in the whole file
  image: 行がファイル全体で 2 つであること
parse.sh to write desired.json or to print the JSON
  parse.sh が desired.json に書き込むか、JSON を出力すること
the result of parse.sh
  parse.sh の結果
{1}, parse.sh to give these names and images
  {1}、parse.sh の結果が次の名前とイメージであること
for your desired.yaml
  現在の desired.yaml に対して
after the image of {1} is changed in desired.yaml
  desired.yaml で {1} のイメージを変えたとき
parse.sh, which works, to be run, with its result in desired.json
  parse.sh（動作は正常です）が実行され、結果が desired.json にあること
that file is missing or empty
  そのファイルがないか、空です
{1}, actual.sh to list
  {1}、actual.sh が次のものを出力すること
as things are now
  現在の状態で
with {1} running, and {2} not running
  {1} が実行中で、{2} が実行中でないとき
for desired [{1}] and actual [{2}], exit code {3} and just: {4}
  望む状態が [{1}]、実際の状態が [{2}] のとき、終了コードが {3} で、出力が次のものだけであること: {4}
exit code 1 when the second file is missing
  2 つ目のファイルがないとき、終了コードが 1 であること
exit code 1 when the first file is missing
  1 つ目のファイルがないとき、終了コードが 1 であること
once you have run apply.sh (run it again after each change)
  apply.sh を実行した結果（変更するたびに実行し直してください）
{1}, a new iac-cache
  {1}、新しい iac-cache があること
there is none; apply.sh gave {1}
  ありません。apply.sh の結果は {1}
after apply.sh has run with iac-cache missing
  iac-cache がない状態で apply.sh を実行した後
apply.sh to destroy {1}, which runs but is not declared
  実行中だが宣言されていない {1} を、apply.sh が削除すること
it still runs; apply.sh gave {1}
  まだ実行中です。apply.sh の結果は {1}
after apply.sh has run with iac-cache on another image
  iac-cache のイメージが違う状態で apply.sh を実行した後
drift.txt to be a fresh plan, whose only change is to create iac-cache
  drift.txt が最新のプランで、変更が iac-cache の作成だけであること
iac-cache to be removed before drift.txt is saved
  drift.txt を保存する前に iac-cache が削除されていること
iac-cache still exists, and is older than drift.txt
  iac-cache がまだ存在し、drift.txt より前に作られています
plan3.txt to be saved after the apply
  plan3.txt が適用の後に保存されていること
it is older than iac-cache
  iac-cache より前に保存されています
END
