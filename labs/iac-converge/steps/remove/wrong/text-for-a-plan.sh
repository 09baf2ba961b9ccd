# expect: not a saved plan
edit users.txt /carol/d
run_imperative
apply >remove.tfplan
