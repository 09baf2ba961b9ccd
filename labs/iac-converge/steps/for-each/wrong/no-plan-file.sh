# expect: the file /root/iac-conv/foreach-demo/drop.tfplan
foreach_demo
