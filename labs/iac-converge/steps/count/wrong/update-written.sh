# expect: do not belong:
# expect: local_file.n[0] update
count_demo
plan_without_a shift.tfplan
edit shift.txt s/replace/update/
