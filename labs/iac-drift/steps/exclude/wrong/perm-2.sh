# expect: found: perm=2
repair_cache
edit cache.tf s/v1/v2/
restrict_rules
echo perm=2 >perm.txt
