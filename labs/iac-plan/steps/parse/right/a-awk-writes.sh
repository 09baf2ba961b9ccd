write_parse
./parse.sh
