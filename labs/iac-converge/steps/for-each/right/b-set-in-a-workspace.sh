write_demo foreach-demo 'for_each = toset(var.names)' each.value each.value
edit main.tf 's/list(string)/set(string)/'
write_index var.names
tofu workspace new trial
init_and_apply
plan_without_a drop.tfplan
tofu show -json drop.tfplan |
  jq -r '.resource_changes[] | select(.change.actions != ["no-op"]) | "\(.address) \(.change.actions | join("-"))"' |
  sed s/delete-create/replace/ >drop.txt
