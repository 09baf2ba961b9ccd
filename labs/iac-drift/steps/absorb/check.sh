expect_file "$lab/out/firewall.rules" 'allow 443' 'allow 8443'
tofu_state "$lab"
use_copy "$lab"
tofu_plan "$lab"
expect_default '["allow 443", "allow 8443"]'
expect_no_changes "$lab"
expect_managed "$lab" local_file.fw out/firewall.rules 'allow 443' 'allow 8443'
