# expect: local_file.cache replace
repair_cache
edit cache.tf 's/v1/v2/; /lifecycle/d'
restrict_rules
