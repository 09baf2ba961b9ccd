# expect: no container named iac-cache
docker rm -f iac-cache
echo 'no changes' >plan2.txt
