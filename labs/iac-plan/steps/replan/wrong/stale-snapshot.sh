# expect: found: + create iac-cache
stale_plan >plan2.txt
