# expect: +create iac-
write_plan
edit plan.sh 's/+ create/+create/'
