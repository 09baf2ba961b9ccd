lab=/root/iac-conv

# times_logged NAME LOG-TEXT
times_logged() { grep -acxF -- "$1" <<<"$2" || (($? == 1)); }

# last_backup DIR: prints the path of the state as it was before its last change. It may not exist.
last_backup() {
  local state backup last
  state=$(state_file "$1")
  last=$state.backup
  for backup in "$state".+([0-9]).backup; do [[ ! $backup -nt $last ]] || last=$backup; done
  echo "$last"
}

# is_from_state_command BACKUP: `tofu state` puts the time in a backup's name, and an apply does not.
is_from_state_command() { [[ $1 == *.+([0-9]).backup ]]; }

# expect_planned WHEN DIR ADDRESS PATH LINE: once PLAN is applied, that local_file writes LINE to DIR/PATH.
expect_planned() {
  local expected filename content
  expected=$(say '{1}, {2} to write "{3}" to {4}' "$1" "$3" "$5" "$4")
  filename=$(query "$PLAN" '.resource_changes[]? | select(.address == $address).change.after.filename // empty' --arg address "$3")
  [[ -n $filename ]] || fail "$expected" "$(say 'the plan has no {1}' "$3")"
  content=$(plan_content "$3" | tidy)
  [[ $(realpath -m "$2/$filename") == "$(realpath -m "$2/$4")" && $content == "$5" ]] ||
    fail "$expected" "$(say 'it would write "{1}" to {2}' "$content" "$filename")"
}

# expect_demo DIR KEY:FILE:NAME...: local_file.n has just these instances, in the state and on disk.
expect_demo() {
  local instance key file name addresses=()
  for instance in "${@:2}"; do addresses+=("local_file.n[${instance%%:*}]"); done
  tofu_state "$1"
  expect_instances local_file.n "${addresses[@]}"
  for instance in "${@:2}"; do
    IFS=: read -r key file name <<<"$instance"
    expect_managed "$1" "local_file.n[$key]" "out/$file.txt" "$name"
  done
}

# expect_experiment DIR NAME CHANGES B C: NAME.tfplan makes these changes to local_file.n and keeps
# the names b and c at the keys B and C. NAME.txt sums it up, the learner's other resources included.
expect_experiment() {
  local written changes expected
  need_file "$1/$2.tfplan"
  written=$(text_of "$1/$2.txt")
  tofu_saved_plan "$1" "$1/$2.tfplan"
  changes=$(plan_changes)
  expected=$(say '{1} to be an ordinary plan, saved while just "a" is out of names' "$2.tfplan")
  [[ $(sed -n '/^local_file\.n\[/p' <<<"$changes" | sort) == "$3" ]] ||
    fail "$expected" "${changes:-$(say 'a plan with no changes')}"
  [[ $(plan_content "local_file.n[$4]" | tidy),$(plan_content "local_file.n[$5]" | tidy) == b,c ]] ||
    fail "$expected" "$(say 'a plan that does not end with just the names b and c')"
  expect_answer "$(say '{1} to have the line "<address> <action>" for each resource that {2} changes, and no others' \
    "$2.txt" "$2.tfplan")" "$changes" "$written"
}

# plan_other_names DIR: the default of `names` is restored. Sets NAMES, and PLAN to a plan for them.
plan_other_names() {
  local variables default
  NAMES=(b c "x$(unseen)" "z$(unseen)")
  variables=$(scratch)/names.tfvars.json
  printf '{"names": ["%s", "%s", "%s", "%s"]}' "${NAMES[@]}" >"$variables"
  tofu_plan "$1" "-var-file=$variables"
  default=$(plan_default names)
  holds "$default" 'type == "array" and sort == ["a", "b", "c"]' ||
    fail "$(say 'the default of names to be ["a", "b", "c"] again')" "$default"
}

# The reasons of all the steps in Japanese. The translation is model-written.
translate ja <<'END'
{1}, {2} to write "{3}" to {4}
  {1}、{2} が {4} に "{3}" を書き込むこと
the plan has no {1}
  プランに {1} がありません
it would write "{1}" to {2}
  {2} に "{1}" を書き込むプランです
{1} to be an ordinary plan, saved while just "a" is out of names
  {1} が、names から "a" だけを除いた状態で保存した通常のプランであること
a plan with no changes
  変更のないプラン
a plan that does not end with just the names b and c
  適用後の名前が b と c だけにならないプラン
{1} to have the line "<address> <action>" for each resource that {2} changes, and no others
  {1} に、{2} で変更されるリソースだけが "<address> <action>" の形で 1 行ずつ書かれていること
the default of names to be ["a", "b", "c"] again
  names のデフォルト値が ["a", "b", "c"] に戻っていること
after {1} run(s) on a roster of {2}
  {2} の名簿で {1} 回実行した後
{1}, {2} in the given directory
  {1}、指定したディレクトリに {2} があること
no such file; imperative.sh gave {1}
  そのファイルはありません。imperative.sh の結果は {1}
{1}, {2} to hold just
  {1}、{2} の内容が次のものだけであること
{1}, registry.log to have each name once for each run
  {1}、registry.log に各名前が実行 1 回につき 1 行ずつあること
imperative.sh, which works, to be run twice with users.txt and {1}
  imperative.sh（動作は正常です）が、users.txt と {1} を引数にして 2 回実行されていること
there is no {1}
  {1} がありません
{1} holds: {2}
  {1} の内容: {2}
{1} is logged {2} time(s) in imp/registry.log
  imp/registry.log にある {1} の記録は {2} 回です
names in users.txt
  users.txt に名前があること
with blank lines and {1} added to users.txt
  users.txt に空行と {1} を加えたとき
{1}, the changes to local_file.user to be just
  {1}、local_file.user の変更が次のものだけであること
carol to be gone from users.txt
  users.txt から carol が削除されていること
remove.tfplan to be applied
  remove.tfplan が適用されていること
local_file.user["carol"] is still in the state
  local_file.user["carol"] がまだステートにあります
carol was taken out with `tofu state`. Put her back, apply, and start this step again
  carol が `tofu state` で取り除かれています。carol を戻して適用し、このステップをやり直してください
the apply to delete decl/carol.txt
  適用によって decl/carol.txt が削除されていること
it is still there
  まだ残っています
imp/carol.txt to remain, since the script never cleans up
  スクリプトは後片付けをしないので、imp/carol.txt が残っていること
it has been removed
  削除されています
the earlier lines for carol to remain in imp/registry.log
  imp/registry.log に carol の以前の行が残っていること
{1} to stay in users.txt
  users.txt に {1} が残っていること
imperative.sh to be run again without carol, so that {1} is logged more often
  carol を除いて imperative.sh がもう一度実行され、{1} の記録のほうが多いこと
{1} {2} times and carol {3} times
  {1} は {2} 回、carol は {3} 回
the changes in remove.tfplan to be just
  remove.tfplan の変更が次のものだけであること
remove.tfplan to be a plan of the whole project, which follows from users.txt
  remove.tfplan が、users.txt に基づくプロジェクト全体のプランであること
a plan made with -target
  -target を付けて作ったプラン
decl/mallory.txt to be made by hand
  decl/mallory.txt が手で作られていること
OpenTofu manages it
  OpenTofu が管理しています
no output for another project, whose state knows every file in the managed directory, and one elsewhere
  管理ディレクトリの全ファイルと、別の場所のファイル 1 つがステートにある別のプロジェクトでは、何も出力しないこと
for another project, which manages {1} and has lost its page-two.txt, just these strays: {2}
  {1} を管理していて page-two.txt が失われている別のプロジェクトで、次のファイルだけを出力すること: {2}
orphans.sh to only look, and leave these files in the managed directory
  orphans.sh は見るだけで、管理ディレクトリに次のファイルがそのまま残ること
orphans.sh, which works, to be run for decl with its output in orphans.txt, and one stray to be there
  orphans.sh（動作は正常です）を decl に対して実行した出力が orphans.txt にあり、管理外のファイルが 1 つだけであること
with the variable names set to {1}
  変数 names を {1} にしたとき
moved blocks that, on the old state, do just this
  移行前のステートに対して、moved ブロックが次のことだけを行うこと
the moved blocks to do the migration, with no file made anew (the hint says how to start again)
  ファイルを作り直さず、moved ブロックで移行していること（やり直す方法はヒントにあります）
the addresses were changed with `tofu state`
  アドレスが `tofu state` で変更されています
the apply replaced a file, because of this change: {1}
  次の変更のため、適用でファイルが置き換えられました: {1}
{1} was written again
  {1} が書き直されています
{1}, only the verdict {2}
  {1}、判定が {2} だけであること
{1}, exit code {2} and a line that starts with "{3}" and names {4}
  {1}、終了コードが {2} で、"{3}" で始まり {4} を含む行があること
{1}, exit code {2} and a line that starts with "{3}"
  {1}、終了コードが {2} で、"{3}" で始まる行があること
for a project whose code does not parse
  コードに構文エラーがあるプロジェクトで
for a new, sound project
  問題のない新しいプロジェクトで
converge.sh to apply
  converge.sh が適用を行うこと
it said "converged" without creating the files
  ファイルを作らずに "converged" と出力しました
for a project with an unknown file
  知らないファイルがあるプロジェクトで
for a project with content = timestamp() and an unknown file
  content = timestamp() を使い、知らないファイルもあるプロジェクトで
for a project that plans well but whose apply fails
  プランは成功するが適用は失敗するプロジェクトで
for a project whose apply works but whose next plan fails
  適用は成功するが次のプランは失敗するプロジェクトで
for a copy of {1}
  {1} のコピーで
converge.sh to call {1}
  converge.sh が {1} を呼び出すこと
it finds the unknown files without that script
  そのスクリプトを使わずに、知らないファイルを見つけています
END
