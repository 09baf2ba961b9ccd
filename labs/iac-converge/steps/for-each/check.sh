demo=$lab/foreach-demo
expect_demo "$demo" '"a":a:a' '"b":b:b' '"c":c:c'

use_copy "$lab"
expect_experiment "$demo" drop 'local_file.n["a"] delete' '"b"' '"c"'

plan_other_names "$demo"
when=$(say 'with the variable names set to {1}' "${NAMES[*]}")
for name in "${NAMES[@]}"; do
  expect_planned "$when" "$demo" "local_file.n[\"$name\"]" "out/$name.txt" "$name"
done
expect_clean "$demo"
