# expect: found: + create iac-web
docker rm -f iac-web
fresh_plan >drift.txt
