repair_cache
edit cache.tf s/v1/v2/
restrict_rules
