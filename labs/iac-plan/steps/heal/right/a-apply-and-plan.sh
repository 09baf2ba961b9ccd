./apply.sh
fresh_plan >plan3.txt
