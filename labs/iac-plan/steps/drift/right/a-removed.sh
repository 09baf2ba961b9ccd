docker rm -f iac-cache
fresh_plan >drift.txt
