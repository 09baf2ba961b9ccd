# expect: no apply after the change
repair_cache
edit cache.tf s/v1/v2/
apply
restrict_rules
