need_file "$lab/revert-drift.txt"
tofu_state "$lab"
expect_managed "$lab" local_file.motd out/motd.txt "$motd"
expect_report revert-drift.txt local_file.motd
expect_repaired_by_apply out/motd.txt
file=$lab/out/motd.txt
[[ ! ($file -ot $lab/drift.txt && $file -ot $lab/monday.tfplan) ]] ||
  fail "$(say 'out/motd.txt to be edited and then repaired, in {1} itself' "$lab")" "$(say 'it has not been written since before Friday')"

expect_managed "$lab" local_file.fw out/firewall.rules 'allow 443' 'allow 8443'
use_copy "$lab"
expect_clean "$lab"
