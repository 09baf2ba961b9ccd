# expect: do not belong:
# expect: local_file.n[0] delete
count_demo
plan_without_a shift.tfplan
edit shift.txt s/replace/delete/
