# expect: found: ["allow 443"]
echo 'rules = ["allow 443", "allow 8443"]' >terraform.tfvars
apply
