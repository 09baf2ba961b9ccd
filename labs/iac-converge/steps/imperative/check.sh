expect_file "$lab/users.txt" alice bob carol
need_file "$lab/imperative.sh"

log=$(text_of "$lab/imp/registry.log")
for name in alice bob carol; do
  expect_file "$lab/imp/$name.txt" "user $name"
  times=$(times_logged "$name" "$log")
  ((times >= 2)) || fail "$name at least twice in imp/registry.log, once for each run" "$name is logged $times time(s)"
done

use_copy "$lab"
roster=$(scratch)/team.txt
out=$(scratch)
names=("$(unseen)" "$(unseen)" "$(unseen)" "$(unseen)")
printf '%s\n' "${names[@]}" >"$roster"
run_script "$lab/imperative.sh" "$roster" "$out"
run_script "$lab/imperative.sh" "$roster" "$out"

when="after two runs on a roster of ${names[*]}"
for file in "${names[@]/%/.txt}" registry.log; do
  [[ -f $out/$file ]] || fail "$when, $file in the given directory" "no such file; imperative.sh gave $(outcome)"
done
for name in "${names[@]}"; do
  expect_lines "$when, $name.txt to hold just" "user $name" "$(text_of "$out/$name.txt")"
done
expect_lines "$when, registry.log to have each name twice" "$(sorted "${names[@]}" "${names[@]}")" \
  "$(text_of "$out/registry.log")"
