tofu_state "$lab"
expect_no_refresh_applied
expect_both_rules
expect_report drift.txt local_file.fw

use_copy "$lab"
tofu_plan "$lab"
expect_baseline_code "$(say 'the code to be left alone, so that local_file.fw still writes just')"
has_line "$(plan_changes)" 'local_file.fw create' ||
  fail "$(say 'the rule to be added by hand, and nothing to be applied')" "$(say 'an apply has written it')"
