tofu_state "$lab"
expect_managed "$lab" local_file.fw out/firewall.rules 'allow 443'
expect_managed "$lab" local_file.motd out/motd.txt "$motd"

use_copy "$lab"
rules=("allow $((RANDOM % 1000 + 2000))" "allow $((RANDOM % 1000 + 5000))")
variables=$(scratch)/rules.tfvars.json
printf '{"rules": ["%s", "%s"]}' "${rules[@]}" >"$variables"
tofu_plan "$lab" "-var-file=$variables"
expect_default '["allow 443"]'
expect_lines 'with two other rules, local_file.fw to write a line for each' "$(sorted "${rules[@]}")" \
  "$(plan_content local_file.fw)"
expect_clean "$lab"
