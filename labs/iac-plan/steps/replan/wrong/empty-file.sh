# expect: found: an empty file
touch plan2.txt
