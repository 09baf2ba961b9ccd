# expect: for a new, sound project
write_converge
edit converge.sh /auto-approve/d
