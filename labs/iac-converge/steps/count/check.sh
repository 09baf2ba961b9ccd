demo=$lab/count-demo
changes=('local_file.n[0] replace' 'local_file.n[1] replace' 'local_file.n[2] delete')

expect_demo "$demo" 0:0:a 1:1:b 2:2:c
written=$(text_of "$demo/shift.txt")

use_copy "$lab"
expect_saved_changes "$demo" shift.tfplan "${changes[@]}"
shifted=$(sorted "$(plan_content 'local_file.n[0]')"),$(sorted "$(plan_content 'local_file.n[1]')")
[[ $shifted == b,c ]] || fail 'shift.tfplan to be a plan for the names b,c' "a plan for $shifted"
expect_lines 'shift.txt to say what the plan does' "$(sorted "${changes[@]}")" "$written"
expect_restored "$demo"
