expect_owned archive web db
expect_settled archive

is_protected() {
  run -t 60 tofu plan -no-color -input=false "-replace=terraform_data.$1"
  ((STATUS != 0)) || return 1
  [[ $ERR == *'Instance cannot be destroyed'* ]] || fail "a plan to replace $1 to work, or to be refused for its protection" "$(outcome)"
}

is_protected db || fail 'a plan that would delete the database to be refused' 'it is allowed'
! is_protected web || fail 'the web server to stay replaceable' 'it is protected too'
