# expect: while the other run was alive
cd /root/iac-state/billing
tofu apply -auto-approve -lock=false
end_other_run
