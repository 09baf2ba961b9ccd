foreach_demo
plan_without_a /root/iac-conv/foreach-demo/drop.tfplan
