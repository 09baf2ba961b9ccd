# expect: ~ update iac-
write_plan
edit plan.sh '/~ update/d'
