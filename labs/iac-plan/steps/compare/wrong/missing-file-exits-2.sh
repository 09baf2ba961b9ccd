# expect: exit code 1 when the second file is missing
write_plan
edit plan.sh 's/exit 1/exit 2/'
