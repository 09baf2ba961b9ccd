fresh_plan >plan2.txt
