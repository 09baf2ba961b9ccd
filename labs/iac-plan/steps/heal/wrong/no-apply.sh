# expect: found: + create iac-cache
fresh_plan >plan3.txt
