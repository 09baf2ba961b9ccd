# expect: found: cache v1
repair_cache
restrict_rules
