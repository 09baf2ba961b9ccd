base_names() { sed -E 's#^.*/##' <<<"$1"; }

need_file "$lab/decl/mallory.txt"
need_file "$lab/orphans.sh"
saved=$(text_of "$lab/orphans.txt")
expect_lines 'orphans.txt to name just' mallory.txt "$(base_names "$saved")"
use_copy "$lab"

project=$(scratch)
word=$(unseen)
tofu_fixture "$project" apply <<EOF
resource "local_file" "ledger" {
  filename = "\${path.module}/books/ledger-$word.txt"
  content  = "ledger"
}

resource "local_file" "page" {
  for_each = toset(["one", "two"])
  filename = "\${path.module}/books/page-\${each.key}.txt"
  content  = each.key
}
EOF

run_script -t 30 "$lab/orphans.sh" "$project/books" "$project"
[[ -z $OUT ]] || fail 'no output for another project, in which the state knows every file' "$(outcome)"

# Each contains the managed ledger's name, or is contained in it.
strays=("old-ledger-$word.txt" "$word.txt" "ledger-$word.txt.bak" "ledger-$word")
for name in "${strays[@]}"; do echo stray >"$project/books/$name"; done
run_script -t 30 "$lab/orphans.sh" "$project/books" "$project"
[[ $(sorted "$(base_names "$OUT")") == "$(sorted "${strays[@]}")" ]] ||
  fail "for another project, which manages ledger-$word.txt, just these strays:"$'\n'"$(sorted "${strays[@]}")" "$(outcome)"

expect_clean "$lab"
