cd /root/iac-state/billing
end_other_run
tofu apply -auto-approve
