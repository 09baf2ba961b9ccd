# expect: found: No changes
write_cache
apply
tofu plan >ignore.txt
edit cache.tf s/v1/v2/
restrict_rules
