demo=$lab/count-demo
expect_demo "$demo" 0:0:a 1:1:b 2:2:c

use_copy "$lab"
expect_experiment "$demo" shift $'local_file.n[0] replace\nlocal_file.n[1] replace\nlocal_file.n[2] delete' 0 1

plan_other_names "$demo"
when=$(say 'with the variable names set to {1}' "${NAMES[*]}")
for index in "${!NAMES[@]}"; do
  expect_planned "$when" "$demo" "local_file.n[$index]" "out/$index.txt" "${NAMES[index]}"
done
expect_clean "$demo"
