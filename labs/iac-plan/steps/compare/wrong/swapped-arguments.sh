# expect: found: exit code 2
write_plan
edit plan.sh 's/"$1" "$2"/"$2" "$1"/'
