need_file "$lab/monday.tfplan"
expect_both_rules
lost=$(text_of "$lab/lost.txt" | sort -u)
tofu_state "$lab"
expect_no_refresh_applied

use_copy "$lab"
tofu_saved_plan "$lab" "$lab/monday.tfplan"
changes=$(plan_changes)
has_line "$changes" 'local_file.fw create' || has_line "$changes" 'local_file.fw replace' ||
  fail "$(say 'monday.tfplan to be an ordinary plan, made after the edit, that writes local_file.fw')" \
    "${changes:-$(say 'a plan that writes nothing, such as a refresh-only one')}"
expect_baseline_code "$(say 'monday.tfplan to come from the unchanged code, and write just')"

# without LINES OTHERS: prints the lines that OTHERS do not have.
without() { comm -23 <(sorted "$1" | uniq) <(sorted "$2"); }

rules=$(text_of "$lab/out/firewall.rules")
planned=$(plan_content local_file.fw)
removed=$(without "$rules" "$planned")

# Whether the second copy of a planned line is lost is a matter of taste.
free=$(without "$(sorted "$rules" | uniq -d)" "$removed")
# A learner who has already absorbed the rule has wiped whatever else Friday added.
if holds "$STATE" '.["local_file.fw"].content // "" | contains("8443")'; then free=$(without "$lost" "$rules"); fi

expect_answer "$(say 'lost.txt to hold just the lines of out/firewall.rules that an apply would remove')" \
  "$removed" "$(without "$lost" "$free")"
