# expect: found: iac-cache alpine
write_parse
edit parse.sh 's/image: .\[1\]/image: (.[1] | split(":")[0])/'
./parse.sh
