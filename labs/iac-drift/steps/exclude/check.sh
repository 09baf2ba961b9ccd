report=$(text_of "$lab/ignore.txt")
[[ $report == *'local_file.cache will be created'* ]] ||
  fail 'ignore.txt to be the output of `tofu plan` after the tampering, with "local_file.cache will be created"' \
    "$(gist "$report")"
tofu_state "$lab"
expect_managed "$lab" local_file.cache out/cache.conf 'cache v1'

need_file "$lab/out/firewall.rules"
mode=$(stat -Lc %a "$lab/out/firewall.rules")
[[ $mode == 600 ]] || fail 'out/firewall.rules to have the mode 600' "the mode $mode"
expect_file "$lab/perm.txt" perm=0

use_copy "$lab"
expect_clean "$lab"
# ignore_changes hides the code's content until the file has to be made again.
rm "$COPY/out/cache.conf"
tofu_plan "$lab"
expect_lines 'the code to give local_file.cache the content' 'cache v2' "$(plan_content local_file.cache)"
