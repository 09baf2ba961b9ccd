# expect: found: ["allow 443"]
tofu apply -auto-approve -var 'rules=["allow 443", "allow 8443"]'
