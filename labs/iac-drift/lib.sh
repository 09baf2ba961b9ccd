lab=/root/iac-drift
motd='maintenance window: sun 02:00'

# expect_default JSON: the default of `rules` in PLAN's code, in any order.
expect_default() {
  local default
  default=$(plan_default rules)
  holds "$default" 'type == "array" and sort == $rules' --argjson rules "$1" ||
    fail "$(say 'the default of the variable rules, in the code, to be {1}' "$1")" "$default"
}

# expect_rules_variable JSON: `rules` has this default, and local_file.fw follows its value.
expect_rules_variable() {
  local variables rules=("allow $((RANDOM % 1000 + 2000))" "allow $((RANDOM % 1000 + 5000))")
  variables=$(scratch)/rules.tfvars.json
  printf '{"rules": ["%s", "%s"]}' "${rules[@]}" >"$variables"
  tofu_plan "$lab" "-var-file=$variables"
  expect_default "$1"
  expect_lines "$(say 'with two other rules in the variable, local_file.fw to write a line for each')" \
    "$(sorted "${rules[@]}")" "$(plan_content local_file.fw)"
}

# expect_baseline_code WHAT: PLAN comes from the code of the first step.
expect_baseline_code() {
  local planned
  expect_lines "$1" 'allow 443' "$(plan_content local_file.fw)"
  expect_default '["allow 443"]'
  planned=$(plan_content local_file.motd | tidy)
  [[ ${planned:-$motd} == "$motd" ]] ||
    fail "$(say 'the code to be left alone, so that local_file.motd still writes: {1}' "$motd")" "$planned"
}

# Applying a refresh-only plan leaves the file alone, but drops the resource from STATE.
expect_no_refresh_applied() {
  holds "$STATE" 'has("local_file.fw")' ||
    fail "$(say 'nothing to be applied, not even a refresh-only plan')" \
      "$(say 'local_file.fw is gone from the state. Run `tofu apply` to get the baseline back, and add the rule again')"
}

expect_both_rules() {
  local rules
  rules=$(text_of "$lab/out/firewall.rules")
  if ! has_line "$rules" 'allow 443' || ! has_line "$rules" 'allow 8443'; then
    fail "$(say 'out/firewall.rules to have the line "allow 443" and the hand-added line "allow 8443"')" \
      "${rules:-$(say 'an empty file')}"
  fi
}

# section REPORT HEADING: prints what a plan's output says about one resource.
section() { sed -n "/# $2/,/^}/p" <<<"$1"; }

# Prints the lines of a plan's output that say what it is, or else all of it.
gist() {
  grep -aE '^(# [a-z_]+\.|No changes|This is a refresh-only plan|Plan:)' <<<"$1" || echo "${1:-$(say 'an empty file')}"
}

# expect_report FILE ADDRESS: FILE is the output of a refresh-only plan that saw ADDRESS drift.
# Only that has the id from STATE, a hash of the content, under the resource's heading.
expect_report() {
  local report id expected
  report=$(text_of "$lab/$1")
  id=$(query "$STATE" '.[$address].id' --arg address "$2")
  expected=$(say '{1} to be the whole output of `tofu plan -refresh-only`, saved while the file of {2} is edited' "$1" "$2")
  [[ $report == *"$2 has been deleted"* && $report == *'This is a refresh-only plan'* ]] || fail "$expected" "$(gist "$report")"
  [[ $(section "$report" "$2 has been deleted") == *"id = \"$id\""* ]] ||
    fail "$expected" "$(say 'a text without the attributes that your state has for {1}' "$2")"
}

# expect_repaired_by_apply PATH: an apply writes the state last, so a newer file is not its work.
expect_repaired_by_apply() {
  [[ ! $lab/$1 -nt $(state_file "$lab") ]] ||
    fail "$(say '`tofu apply` to repair {1}' "$1")" "$(say 'it was written by hand after the last apply')"
}

# The reasons of all the steps in Japanese. The translation is model-written.
translate ja <<'END'
the default of the variable rules, in the code, to be {1}
  コードにある変数 rules のデフォルト値が {1} であること
with two other rules in the variable, local_file.fw to write a line for each
  変数に別のルールを 2 つ与えると、local_file.fw がそれぞれを 1 行ずつ書き込むこと
the code to be left alone, so that local_file.motd still writes: {1}
  コードが変更されておらず、local_file.motd が次の行を書き込むこと: {1}
nothing to be applied, not even a refresh-only plan
  refresh-only のプランも含めて、何も適用されていないこと
local_file.fw is gone from the state. Run `tofu apply` to get the baseline back, and add the rule again
  local_file.fw がステートから消えています。`tofu apply` で基準の状態に戻し、ルールをもう一度追記してください
out/firewall.rules to have the line "allow 443" and the hand-added line "allow 8443"
  out/firewall.rules に "allow 443" の行と、手で追記した "allow 8443" の行があること
{1} to be the whole output of `tofu plan -refresh-only`, saved while the file of {2} is edited
  {1} が、{2} のファイルを編集した状態で保存した `tofu plan -refresh-only` の出力全体であること
a text without the attributes that your state has for {1}
  ステートにある {1} の属性が載っていないテキスト
`tofu apply` to repair {1}
  {1} が `tofu apply` で修復されていること
it was written by hand after the last apply
  最後の適用の後に、手で書き換えられています
the code to be left alone, so that local_file.fw still writes just
  コードが変更されておらず、local_file.fw が次の行だけを書き込むこと
the rule to be added by hand, and nothing to be applied
  ルールが手で追記され、何も適用されていないこと
an apply has written it
  適用によって書き込まれています
monday.tfplan to be an ordinary plan, made after the edit, that writes local_file.fw
  monday.tfplan が、編集の後に作った通常のプランで、local_file.fw を書き込むこと
a plan that writes nothing, such as a refresh-only one
  何も書き込まないプラン（refresh-only のプランなど）
monday.tfplan to come from the unchanged code, and write just
  monday.tfplan が変更前のコードから作られ、次の行だけを書き込むこと
lost.txt to hold just the lines of out/firewall.rules that an apply would remove
  lost.txt に、out/firewall.rules のうち適用すると消える行だけがあること
out/motd.txt to be edited and then repaired, in {1} itself
  {1} にある out/motd.txt そのものが、編集された後に修復されていること
it has not been written since before Friday
  金曜より前から一度も書き換えられていません
ignore.txt to be the whole output of `tofu plan`, saved after the first apply and the tampering
  ignore.txt が、最初の適用とファイルの書き換えの後に保存した `tofu plan` の出力全体であること
a text without the attributes that a plan lists for local_file.cache
  プランが表示する local_file.cache の属性が載っていないテキスト
a plan from a time when local_file.cache was not in the state
  local_file.cache がステートにないときのプラン
ignore_changes to name just content
  ignore_changes に content だけが指定されていること
changes to other arguments are ignored too
  他の引数の変更も無視されています
the code to give local_file.cache the content
  コードにある local_file.cache の内容が次のとおりであること
out/firewall.rules to have the mode 600
  out/firewall.rules のモードが 600 であること
the mode {1}
  モード {1}
the mode to be set with chmod
  モードが chmod で設定されていること
it comes from file_permission in the code
  コードの file_permission で設定されています
perm.txt to hold just perm=<code>, with the exit code of the plan after the chmod
  perm.txt に、chmod の後のプランの終了コードだけが perm=<code> の形で書かれていること
{1} to be still in your code
  {1} がコードに残っていること
it is gone
  なくなっています
{1}, detect.sh to leave the work directory as it was
  {1}、detect.sh が作業ディレクトリを元のままにしておくこと
added, changed or removed: {1}
  追加・変更・削除されたもの: {1}
{1}, exit code {2} and just the line: {3}
  {1}、終了コードが {2} で、出力が次の 1 行だけであること: {3}
{1}, exit code 1 and ERROR
  {1}、終了コードが 1 で、ERROR と出力されること
with code that does not parse
  コードに構文エラーがあるとき
with a work directory that does not exist
  作業ディレクトリが存在しないとき
with nothing changed
  何も変更していないとき
with changes in the code only (new resources and an output), which a refresh-only plan does not count as drift
  コードだけを変更したとき（リソースと出力値の追加。refresh-only のプランではドリフトになりません）
with out/motd.txt edited
  out/motd.txt を編集したとき
with out/motd.txt edited and out/cache.conf deleted
  out/motd.txt を編集し、out/cache.conf を削除したとき
with drift in resources that have a key, an index or a module as well
  キーやインデックスを持つリソースと、モジュール内のリソースにもドリフトがあるとき
no apply after the change to cache v2
  cache v2 に変えた後は適用していないこと
there has been one. Set the code back to cache v1, and go on from 2
  適用されています。コードを cache v1 に戻して、手順 2 からやり直してください
END
