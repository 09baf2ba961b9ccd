# expect: with iac-cache on another image
write_apply
edit apply.sh 's/ || $action == update//'
./apply.sh
