lab=/root/iac-drift
motd='maintenance window: sun 02:00'

# expect_default JSON: the default of `rules` in PLAN's code, in any order.
expect_default() {
  local default
  default=$(plan_default rules)
  holds "$default" 'type == "array" and sort == $rules' --argjson rules "$1" ||
    fail "the default of the variable rules, in the code, to be $1" "$default"
}

# expect_report FILE ADDRESS: FILE is the output of a refresh-only plan that saw ADDRESS drift.
expect_report() {
  local report
  report=$(text_of "$lab/$1")
  [[ $report == *"$2 has been deleted"* && $report == *'This is a refresh-only plan'* ]] ||
    fail "$1 to be the output of \`tofu plan -refresh-only\` after the edit, with \"$2 has been deleted\" and \"This is a refresh-only plan\"" \
      "$(gist "$report")"
}

# Prints the lines of a plan's output that say what it is, or else all of it.
gist() { grep -aE '^(# [a-z_]+\.|No changes|This is a refresh-only plan|Plan:)' <<<"$1" || echo "${1:-an empty file}"; }

expect_both_rules() {
  local rules
  rules=$(text_of "$lab/out/firewall.rules")
  if ! has_line "$rules" 'allow 443' || ! has_line "$rules" 'allow 8443'; then
    fail 'out/firewall.rules to have the line "allow 443" and the hand-added line "allow 8443"' "${rules:-an empty file}"
  fi
}
