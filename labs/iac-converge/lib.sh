lab=/root/iac-conv

# times_logged NAME LOG-TEXT
times_logged() { grep -acxF -- "$1" <<<"$2" || (($? == 1)); }

# expect_saved_changes DIR PLAN-FILE LINE...
expect_saved_changes() {
  local changes
  tofu_saved_plan "$1" "$1/$2"
  changes=$(plan_changes)
  expect_lines "the changes in $2 to be just" "$(sorted "${@:3}")" "${changes:-a plan with no changes}"
}

# expect_demo DIR KEY:FILE:NAME...: local_file.n has just these instances, in the state and on disk.
expect_demo() {
  local instance key file name addresses=()
  for instance in "${@:2}"; do addresses+=("local_file.n[${instance%%:*}]"); done
  tofu_state "$1"
  expect_instances local_file.n "${addresses[@]}"
  for instance in "${@:2}"; do
    IFS=: read -r key file name <<<"$instance"
    expect_managed "$1" "local_file.n[$key]" "out/$file.txt" "$name"
  done
}

# expect_restored DIR: the code says a, b and c again, and nothing is left to apply.
expect_restored() {
  local default
  tofu_plan "$1"
  default=$(plan_default names)
  holds "$default" 'type == "array" and sort == ["a", "b", "c"]' ||
    fail 'the default of names to be ["a", "b", "c"] again' "$default"
  expect_no_changes "$1"
}
