# expect: found: exit code 2
write_converge
edit converge.sh 's/exit 1/exit 2/'
