plan=$(text_of "$lab/drift.txt")
[[ $(sed -nE '/^[-+~] ?(create|destroy|update)/p' <<<"$plan") == '+ create iac-cache' ]] ||
  fail 'exactly one change in drift.txt: + create iac-cache' "${plan:-an empty file}"

look_at_docker
expect_running iac-web

# One that is newer than the plan means that the learner has already healed the drift.
if [[ $CONTAINERS == *' iac-cache '* ]]; then
  created=$(docker container inspect --format '{{.Created}}' iac-cache)
  created=$(date -d "$created" +%s%N)
  saved=$(date -r "$lab/drift.txt" +%s%N)
  ((created > saved)) ||
    fail 'iac-cache to be removed before drift.txt is saved' 'iac-cache still exists, and is older than drift.txt'
fi
