# expect: it would write "a" to out/0.txt
count_demo
plan_without_a shift.tfplan
edit main.tf 's/var.names/["a", "b", "c"]/'
