cd /root/iac-state/billing
tofu apply -auto-approve -lock=false
end_other_run KILL
tofu apply -auto-approve -replace=terraform_data.worker
