expect_report revert-drift.txt local_file.motd
tofu_state "$lab"
expect_managed "$lab" local_file.motd out/motd.txt "$motd"
use_copy "$lab"
expect_clean "$lab"
