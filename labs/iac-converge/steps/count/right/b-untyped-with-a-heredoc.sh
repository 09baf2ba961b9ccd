mkdir count-demo
cd count-demo
cat >main.tf <<'EOF'
resource "local_file" "n" {
  content = <<-TEXT
    ${element(var.names, count.index)}
  TEXT
  filename = format("out/%d.txt", count.index)
  count    = length(var.names)
}
variable "names" { # default: a, b, c
  default = ["a", "b", "c"]
}
EOF
init_and_apply
plan_without_a shift.tfplan
printf 'local_file.n[2]\tdelete\r\n\r\n local_file.n[1]  replace\r\nlocal_file.n[0] replace' >shift.txt
