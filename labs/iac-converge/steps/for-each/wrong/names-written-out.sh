# expect: the plan has no local_file.n["x
foreach_demo
plan_without_a drop.tfplan
edit main.tf 's/var.names/["a", "b", "c"]/'
