# expect: one is still there
cd /root/iac-state/billing
tofu apply -auto-approve -lock=false
