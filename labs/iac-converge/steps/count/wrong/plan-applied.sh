# expect: the state to have local_file.n as
count_demo
plan_without_a shift.tfplan
tofu apply shift.tfplan
