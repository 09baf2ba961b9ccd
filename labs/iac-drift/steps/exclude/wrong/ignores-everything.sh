# expect: other arguments are ignored too
repair_cache
edit cache.tf 's/v1/v2/; s/\[content\]/all/'
restrict_rules
