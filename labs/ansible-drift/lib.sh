shop=/root/shop
servers=(web1 web2)
sites=/etc/nginx/conf.d
page=/var/www/html/index.html
probes=()

# Ansible must leave nothing on any machine, and print what `expect_enforced` reads, whatever ansible.cfg says.
ANSIBLE_HOME=$(scratch)
export ANSIBLE_HOME ANSIBLE_SSH_CONTROL_PATH_DIR=$ANSIBLE_HOME ANSIBLE_REMOTE_TMP=/tmp LANG=C.UTF-8
export ANSIBLE_STDOUT_CALLBACK=default ANSIBLE_NOCOLOR=1 ANSIBLE_FORCE_COLOR=0 ANSIBLE_TIMEOUT=$((10 * LABYARD_TIME_SCALE))

# status_of SERVER PORT [CURL OPTION...]: prints the HTTP status of its front page, or 000 if nothing answers.
status_of() {
  on "$1" sh -c 'curl "$@" || true' curl --silent --noproxy '*' --max-time $((5 * LABYARD_TIME_SCALE)) \
    --output /dev/null --write-out '%{http_code}' "${@:3}" "http://127.0.0.1:$2/"
}

# expect_serving SERVER: nginx runs the shop there, and would do so again after a reload.
expect_serving() {
  local code expected errors
  expected=$(say '{1} to serve the shop on port 8000' "$1")
  code=$(status_of "$1" 8000)
  [[ $code != 000 ]] || fail "$expected" "$(say 'nothing answers there')"
  [[ $code == 200 ]] || fail "$expected" "$(say 'the HTTP status {1}' "$code")"
  on "$1" grep -qs "Served by $1" "$page" || fail "$expected" "$(say 'a front page that does not name its server as the template does')"
  on "$1" test -s "$sites/shop.conf" || fail "$expected" "$(say 'shop.conf is missing or empty')"
  errors=$(on "$1" nginx -tq 2>&1) || fail "$(say '`nginx -t` to succeed on {1}' "$1")" "$errors"
}

# probe_edit SERVER FILE: adds a line to it until the check ends.
probe_edit() {
  local word time
  word=probe-$(unseen)
  time=$(on "$1" stat -c %y "$2")
  on_exit on "$1" sh -c 'sed -i "/$1/d" "$2" && touch -d "$3" "$2"' undo "$word" "$2" "$time"
  on "$1" sed -i "1i # $word" "$2"
  probes+=("$word" "$(say 'the playbook to undo an edit to {1} on {2}' "$2" "$1")")
}

# probe_stray SERVER: gives nginx another, empty file until the check ends.
probe_stray() {
  local word
  word=$(unseen)
  on_exit on "$1" rm -f "$sites/$word.conf"
  on "$1" touch "$sites/$word.conf"
  probes+=("$word" "$(say 'the playbook to remove a file of any other name from {1} on {2}' "$sites" "$1")")
}

# Prints `MACHINE PATH` for each of the diffs in OUT that does more than undo a probe, and the word of each that is undone.
read_diffs() {
  awk -v words="$*" '
    BEGIN { split(words, word, " ") }
    /^--- before/ { path = $3; in_diff = 1; next }
    !in_diff || /^\+\+\+ after/ { next }
    /^changed: \[/ {
      gsub(/[][]/, "", $2)
      if (undone) print undone
      if (other || !undone) print $2, path
      in_diff = other = undone = 0
      next
    }
    /^"path": / { path = $2; gsub(/[",]/, "", path) }
    {
      for (i in word) if (index($0, word[i]) && /^(-#|"path": )/) { undone = word[i]; next }
      if (/^[-+]/ && !/^. "state": "(file|absent)"/) other = 1
    }' <<<"$OUT"
}

# One dry run shows both that the playbook would undo each probe, and that it would change nothing else.
expect_enforced() {
  local index words=() diffs others
  for ((index = 0; index < ${#probes[@]}; index += 2)); do words+=("${probes[index]}"); done
  use_copy "$shop"
  run -t 90 ansible-playbook --check --diff site.yml
  ((STATUS == 0)) || fail "$(say '`ansible-playbook --check site.yml` to succeed')" "$(outcome)"
  diffs=$(read_diffs "${words[@]}")
  others=$(sed -n '/ /p' <<<"$diffs")
  [[ -z $others ]] ||
    fail "$(say 'the code and the servers to agree, so that a run changes nothing')" "$(say 'it would change: {1}' "$others")"
  for ((index = 0; index < ${#probes[@]}; index += 2)); do
    has_line "$diffs" "${probes[index]}" || fail "${probes[index + 1]}" "$(say 'a run with --check --diff shows no such change')"
  done
}

expect_both_files_enforced() {
  local server
  for server in "${servers[@]}"; do
    probe_edit "$server" "$sites/shop.conf"
    probe_edit "$server" "$page"
  done
  expect_enforced
}

# The reasons of all the steps in Japanese. The translation is model-written.
translate ja <<'END'
{1} to serve the shop on port 8000
  {1} がポート 8000 でショップを配信していること
nothing answers there
  応答がありません
the HTTP status {1}
  HTTP ステータス {1}
a front page that does not name its server as the template does
  テンプレートどおりのサーバー名が書かれていないトップページ
shop.conf is missing or empty
  shop.conf が存在しないか、空です
`nginx -t` to succeed on {1}
  {1} で `nginx -t` が成功すること
the playbook to undo an edit to {1} on {2}
  {2} の {1} への編集を、プレイブックが元に戻すこと
the playbook to remove a file of any other name from {1} on {2}
  {2} の {1} にある別名のファイルを、どんな名前でもプレイブックが削除すること
`ansible-playbook --check site.yml` to succeed
  `ansible-playbook --check site.yml` が成功すること
the code and the servers to agree, so that a run changes nothing
  コードとサーバーが一致していて、実行しても何も変更されないこと
it would change: {1}
  変更されるもの: {1}
a run with --check --diff shows no such change
  --check --diff で実行しても、その変更が表示されません
the servers to be still as the night shift left them
  サーバーが、夜勤の同僚が変更したときのままであること
some of the drift is gone. `night-shift` brings it back
  ドリフトの一部がなくなっています。`night-shift` を実行すると元に戻ります
drift.txt to have a line for each file that has drifted, and no other
  drift.txt に、ドリフトしたファイルごとに 1 行があり、それ以外の行がないこと
the running nginx on {1} to take uploads of up to {2} MiB, and no larger
  {1} で動いている nginx が、{2} MiB までのアップロードを受け付け、それを超えるものは拒否すること
it refuses smaller ones
  それ以下のものも拒否します
it takes larger ones
  それを超えるものも受け付けます
the front page on {1} to have the mode 644
  {1} のトップページのモードが 644 であること
the mode {1}
  モード {1}
{1} on {2} to hold nothing but shop.conf
  {2} の {1} に shop.conf 以外のものがないこと
nothing to answer on port 8081 of {1}
  {1} のポート 8081 が応答しないこと
the running nginx still does
  動いている nginx がまだ応答します
with no drift, exit code 0 and no output
  ドリフトがないとき、終了コードが 0 で、何も出力しないこと
with a file edited on one server, exit code 2 and just the name of that server
  1 台のサーバーでファイルを編集したとき、終了コードが 2 で、そのサーバーの名前だけを出力すること
drift.sh to leave the drift as it is
  drift.sh がドリフトをそのままにしておくこと
it was repaired
  修復されました
END
