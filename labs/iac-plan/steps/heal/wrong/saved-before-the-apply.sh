# expect: it is older than iac-cache
cp plan2.txt plan3.txt
./apply.sh
