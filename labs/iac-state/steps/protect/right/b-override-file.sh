cat >/root/iac-state/archive/db_override.tf <<'END'
resource "terraform_data" "db" {
  lifecycle {
    prevent_destroy = true
  }
}
END
