# expect: + create iac-web
docker rm -f iac-cache iac-web
fresh_plan >drift.txt
