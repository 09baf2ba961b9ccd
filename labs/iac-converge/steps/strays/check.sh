base_names() { sed -E 's#^.*/##' <<<"$1"; }

need_file "$lab/decl/mallory.txt"
need_file "$lab/orphans.sh"
tofu_state "$lab"
! holds "$STATE" 'any(.[]; .filename // "" | endswith("decl/mallory.txt"))' ||
  fail "$(say 'decl/mallory.txt to be made by hand')" "$(say 'OpenTofu manages it')"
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

resource "local_file" "receipt" {
  count    = 2
  filename = "\${path.module}/\${["books", "desk"][count.index]}/receipt-\${count.index}.txt"
  content  = "receipt"
}
EOF

run_script -t 30 "$lab/orphans.sh" "$project/books" "$project"
[[ -z $OUT ]] ||
  fail "$(say 'no output for another project, whose state knows every file in the managed directory, and one elsewhere')" "$(outcome)"

# Four contain the managed ledger's name or are contained in it. One is in the code, but not in the state.
strays=("old-ledger-$word.txt" "$word.txt" "ledger-$word.txt.bak" "ledger-$word" "draft.txt")
for name in "${strays[@]}"; do echo stray >"$project/books/$name"; done
: >"$project/books/$word.txt"
printf 'resource "local_file" "draft" {\n  filename = "${path.module}/books/draft.txt"\n  content = "draft"\n}\n' >>"$project/main.tf"
rm "$project/books/page-two.txt"
before=$(ls "$project/books")
run_script -t 30 "$lab/orphans.sh" "$project/books" "$project"
[[ $(sorted "$(base_names "$OUT")") == "$(sorted "${strays[@]}")" ]] ||
  fail "$(say 'for another project, which manages {1} and has lost its page-two.txt, just these strays: {2}' \
    "ledger-$word.txt" "$(sorted "${strays[@]}")")" "$(outcome)"
expect_lines "$(say 'orphans.sh to only look, and leave these files in the managed directory')" "$before" "$(ls "$project/books" 2>&1)"

saved=$(text_of "$lab/orphans.txt")
expect_answer "$(say 'orphans.sh, which works, to be run for decl with its output in orphans.txt, and one stray to be there')" \
  mallory.txt "$(base_names "$saved")"
expect_clean "$lab"
