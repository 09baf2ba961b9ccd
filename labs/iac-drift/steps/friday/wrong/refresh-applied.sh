# expect: is gone from the state
open_port
tofu plan -refresh-only -out=seen.tfplan >drift.txt
tofu apply seen.tfplan
