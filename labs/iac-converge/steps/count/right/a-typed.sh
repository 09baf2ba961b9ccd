count_demo
plan_without_a /root/iac-conv/count-demo/shift.tfplan
