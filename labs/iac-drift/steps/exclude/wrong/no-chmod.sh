# expect: to have the mode 600
repair_cache
edit cache.tf s/v1/v2/
echo perm=0 >perm.txt
