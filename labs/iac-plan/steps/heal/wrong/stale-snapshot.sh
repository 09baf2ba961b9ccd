# expect: found: + create iac-cache
./apply.sh
stale_plan >plan3.txt
