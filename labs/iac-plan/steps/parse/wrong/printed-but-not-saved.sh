# expect: that file is missing or empty
write_parse
edit parse.sh 's# >/root/iac1/desired.json##'
./parse.sh
