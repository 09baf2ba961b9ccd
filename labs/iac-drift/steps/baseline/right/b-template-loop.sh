echo 'variable "rules" { default = ["allow 443"] }' >variables.tf
echo 'rules = ["allow 443"]' >site.auto.tfvars
cat >files.tf <<'EOF'
terraform {
  required_providers {
    local = { source = "registry.terraform.io/hashicorp/local" }
  }
  backend "local" { path = "state/lab.tfstate" }
}

resource "local_file" "motd" {
  content  = "maintenance window: sun 02:00"
  filename = "out/motd.txt"
}

resource "local_file" "fw" {
  content  = <<-RULES
    %{for rule in var.rules}
      ${rule}
    %{endfor}
  RULES
  filename = "./out/firewall.rules"
}
EOF
init_and_apply
