# expect: found: ["allow 443"]
tofu apply monday.tfplan
