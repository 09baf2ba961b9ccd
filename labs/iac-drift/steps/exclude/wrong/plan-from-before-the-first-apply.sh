# expect: was not in the state
write_cache
tofu plan >ignore.txt
apply
edit cache.tf s/v1/v2/
restrict_rules
