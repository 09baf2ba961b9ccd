# expect: found: iac-cache "alpine:3.20"
write_parse
edit parse.sh '/tr -d/d'
./parse.sh
