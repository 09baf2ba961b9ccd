# expect: do not belong: local_file.n[0] delete
foreach_demo
plan_without_a drop.tfplan
edit drop.txt 's/"a"/0/'
