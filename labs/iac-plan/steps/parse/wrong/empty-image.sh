# expect: no name or image missing or empty
write_parse
edit parse.sh 's/print name, $2/print name, $3/'
./parse.sh
