# expect: comes from file_permission
edit main.tf '/firewall.rules/a file_permission = "0600"'
repair_cache
edit cache.tf s/v1/v2/
echo perm=0 >perm.txt
