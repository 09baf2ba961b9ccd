# expect: the file /root/iac1/parse.sh
write_parse
./parse.sh
rm parse.sh
