tofu plan -out=/root/iac-drift/monday.tfplan
tofu show -json monday.tfplan |
  jq -r '.resource_changes[] | select(.address == "local_file.fw") | .change.after.content' >planned.txt
grep -vxF -f planned.txt out/firewall.rules >lost.txt
