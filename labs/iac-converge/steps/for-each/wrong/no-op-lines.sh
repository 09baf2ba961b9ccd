# expect: local_file.n["b"] no-op
foreach_demo
plan_without_a drop.tfplan
printf 'local_file.n["%s"] no-op\n' b c >>drop.txt
