# expect: found: local_file.n["b"]
foreach_demo
plan_without_a drop.tfplan
tofu apply drop.tfplan
