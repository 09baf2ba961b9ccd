for pid in $(pgrep -x tofu); do
  [[ ! /proc/$pid/cwd -ef $lab/billing ]] || fail "no run of tofu to be left in $lab/billing" 'one is still there'
done
expect_owned billing web db

worker=$(query "$STATE" '.["terraform_data.worker"].id // empty')
[[ -n $worker ]] || fail 'terraform_data.worker in the state' 'it has not been applied'
found=$(ids_of billing-worker)
[[ $found == "$worker" ]] || fail "the state's worker to be the only billing-worker in the cloud" "${found:-none}"
[[ ! -e $servers/$worker/raced ]] ||
  fail 'a worker that was made under the lock' 'it was made while the other run was alive. The hint says how to make it again'
expect_settled billing
