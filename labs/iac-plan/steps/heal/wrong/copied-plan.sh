# expect: no container named iac-cache
cp plan2.txt plan3.txt
