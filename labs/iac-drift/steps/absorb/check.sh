tofu_state "$lab"
use_copy "$lab"
expect_rules_variable '["allow 443", "allow 8443"]'
expect_clean "$lab"
expect_managed "$lab" local_file.fw out/firewall.rules 'allow 443' 'allow 8443'
expect_managed "$lab" local_file.motd out/motd.txt "$motd"
