# expect: found: exit code 0
write_plan
edit plan.sh 's/exit 2/exit 0/'
