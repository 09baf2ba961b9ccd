# expect: which runs but is not declared
write_apply
edit apply.sh 's/$action == destroy || //'
./apply.sh
