# expect: for a new, sound project
write_converge
edit converge.sh 's/"$2" "$1"/"$1" "$2"/'
