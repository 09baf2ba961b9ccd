# expect: found: no changes
fresh_plan >drift.txt
docker rm -f iac-cache
