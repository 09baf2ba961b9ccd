lab=/root/iac-state
servers=/root/.cloud

# ids_of NAME: prints the IDs of the cloud's servers of that name.
ids_of() { cloud list | awk -v name="$1" '$2 == name { print $1 }'; }

# expect_owned PROJECT RESOURCE...: the state has the server with each resource's data, and the cloud has no second one.
expect_owned() {
  local project=$1 resource name id original recorded count
  [[ -s $(state_file "$lab/$project") ]] || fail "a state in $lab/$project" 'none'
  tofu_state "$lab/$project"
  for resource in "${@:2}"; do
    name=$project-$resource original='' count=0
    for id in $(ids_of "$name"); do
      count=$((count + 1))
      [[ ! -s $servers/$id/data ]] || original=$id
    done
    [[ -n $original ]] ||
      fail "the server $name, with its data" 'it has been deleted. Reset the machine to start this step again'
    recorded=$(query "$STATE" '.[$address].id // empty' --arg address "terraform_data.$resource")
    [[ -n $recorded ]] || fail "terraform_data.$resource in the state" 'the state does not have it'
    [[ $recorded == "$original" ]] ||
      fail "terraform_data.$resource to be the $name that holds the data" "the state has the ID $recorded for it"
    ((count == 1)) || fail "one server named $name" "$count of them in \`cloud list\`"
  done
}

# expect_settled PROJECT: the plan is clean, and the code still declares all that the state has.
expect_settled() {
  use_copy "$lab/$1"
  expect_clean "$lab/$1"
}
