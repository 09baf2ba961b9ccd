plan=$(text_of "$lab/drift.txt")
[[ $(sed -nE '/^[-+~] ?(create|destroy|update)/p' <<<"$plan") == '+ create iac-cache' ]] ||
  fail "$(say 'drift.txt to be a fresh plan, whose only change is to create iac-cache')" "${plan:-$(say 'an empty file')}"

look_at_docker
expect_running iac-web

# One that is newer than the plan means that the learner has already healed the drift.
if [[ $CONTAINERS == *' iac-cache '* ]] && ! is_newer_than iac-cache "$lab/drift.txt"; then
  fail "$(say 'iac-cache to be removed before drift.txt is saved')" "$(say 'iac-cache still exists, and is older than drift.txt')"
fi
