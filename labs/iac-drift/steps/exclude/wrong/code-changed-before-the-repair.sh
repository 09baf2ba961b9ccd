# expect: found: cache v2
write_cache
apply
tamper_and_plan
edit cache.tf s/v1/v2/
apply
restrict_rules
