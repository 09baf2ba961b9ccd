# The library's own reasons in Japanese. The translation is model-written.

translate ja <<'END'
nothing
  なし
an empty file
  空のファイル
the file {1}
  ファイル {1}
no such file
  そのファイルはありません
something by that name that is not a regular file
  同じ名前のものはありますが、通常のファイルではありません
a short text in {1}
  {1} が短いテキストであること
more than 1 MiB
  1 MiB を超えています
{1} to hold just
  {1} の内容が次のものだけであること
lines that do not belong: {1}
  正しくない行: {1}
{1} line(s) too few
  {1} 行足りません

the directory {1}
  ディレクトリ {1}
no such directory
  そのディレクトリはありません
{1} to fit in the {2} MiB that are free for a copy of it
  {1} が、コピーに使える空き容量 {2} MiB に収まること
{1} MiB, of which {2} is {3} MiB; move or delete that, or free some space
  全体で {1} MiB あり、そのうち {2} が {3} MiB です。移動か削除をするか、空き容量を増やしてください
the first line of {1} to name a program that is installed
  {1} の 1 行目が、インストール済みのプログラムを指していること
({1} has Windows line endings)
  （{1} の改行コードが Windows 形式です）
exit code {1} and the output: {2}
  終了コード {1}、出力: {2}
exit code {1} and no output
  終了コード {1}、出力なし
on stderr: {1}
  標準エラー出力: {1}
{1} to finish by itself, with a modest amount of output
  {1} が大量の出力をせず、自分で終了すること
it was stopped after starting more than {1} processes
  {1} 個を超えるプロセスを起動したため、停止しました
it was still running after {1} seconds
  {1} 秒たっても終了しませんでした
it was stopped after printing more than 1 MiB
  出力が 1 MiB を超えたため、停止しました

`tofu {1}` to work in {2}
  {2} で `tofu {1}` が成功すること
{1} to be a plan saved with `tofu plan -out`
  {1} が `tofu plan -out` で保存したプランであること
a file that is not a saved plan
  保存したプランではないファイル
a clean plan in {1}
  {1} のプランがクリーンであること
changes that are not applied: {1}
  未適用の変更: {1}
moves or outputs
  移動または出力値
a state in {1}, from `tofu init` and `tofu apply`
  `tofu init` と `tofu apply` で作られたステートが {1} にあること
nothing has been applied there
  まだ何も適用されていません
{1} as tofu wrote it
  {1} が tofu の書いたままであること
a file that is not a state
  ステートではないファイル
relative filenames, such as "${path.module}/out/x"
  ファイル名が "${path.module}/out/x" のような相対パスであること
{1} has the absolute filename {2}
  {1} のファイル名が絶対パス {2} です
({1} has changed since the last apply. A change counts once you run `tofu apply`.)
  （{1} は最後の適用の後に変更されています。変更は `tofu apply` を実行すると反映されます。）
the state to have {1} as
  ステートの {1} が次のとおりであること
{1} in the state
  ステートに {1} があること
{1} to write {2}
  {1} が {2} に書き込むこと
it writes {1}
  {1} に書き込んでいます
END
