expect_settled plan3.txt
! is_newer_than iac-cache "$lab/plan3.txt" ||
  fail "$(say 'plan3.txt to be saved after the apply')" "$(say 'it is older than iac-cache')"
