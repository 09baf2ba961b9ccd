# expect: no line in plan2.txt that starts with +, - or ~
stale_plan >plan2.txt
fresh_plan >>plan2.txt
