demo=$lab/foreach-demo
change='local_file.n["a"] delete'

expect_demo "$demo" '"a":a:a' '"b":b:b' '"c":c:c'
written=$(text_of "$demo/drop.txt")

use_copy "$lab"
expect_saved_changes "$demo" drop.tfplan "$change"
expect_lines 'drop.txt to say just what the plan changes' "$change" "$written"
expect_restored "$demo"
