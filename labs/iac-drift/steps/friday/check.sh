expect_report drift.txt local_file.fw
expect_both_rules

use_copy "$lab"
tofu_plan "$lab"
expect_default '["allow 443"]'
expect_lines 'the code to be left alone, so that local_file.fw still writes just' 'allow 443' \
  "$(plan_content local_file.fw)"
