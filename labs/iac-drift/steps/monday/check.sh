need_file "$lab/monday.tfplan"
expect_both_rules
lost=$(text_of "$lab/lost.txt")
expect_lines 'lost.txt to hold just what an apply would remove' 'allow 8443' "$(sort -u <<<"$lost")"

use_copy "$lab"
tofu_saved_plan "$lab" "$lab/monday.tfplan"
changes=$(plan_changes)
has_line "$changes" 'local_file.fw create' || has_line "$changes" 'local_file.fw replace' ||
  fail 'monday.tfplan to be an ordinary plan, made after the edit, that writes local_file.fw' \
    "${changes:-a plan that writes nothing, such as a refresh-only one}"
expect_lines 'monday.tfplan to come from the unchanged code, and write just' 'allow 443' \
  "$(plan_content local_file.fw)"
