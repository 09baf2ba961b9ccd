write_apply
./apply.sh
