expect_file "$lab/users.txt" alice bob carol
need_file "$lab/imperative.sh"

# The script comes first, so that a learner who has mended it hears that it now has to be run.
use_copy "$lab"
roster=$(scratch)/team.txt
out=$(scratch)
names=("$(unseen)" "$(unseen)" "$(unseen)" "$(unseen)")
printf '%s\n' "${names[@]}" >"$roster"
logged=()
for runs in 1 2; do
  run_script "$lab/imperative.sh" "$roster" "$out"
  when=$(say 'after {1} run(s) on a roster of {2}' "$runs" "${names[*]}")
  for file in "${names[@]/%/.txt}" registry.log; do
    [[ -f $out/$file ]] ||
      fail "$(say '{1}, {2} in the given directory' "$when" "$file")" "$(say 'no such file; imperative.sh gave {1}' "$(outcome)")"
  done
  for name in "${names[@]}"; do
    expect_lines "$(say '{1}, {2} to hold just' "$when" "$name.txt")" "user $name" "$(text_of "$out/$name.txt")"
  done
  logged+=("${names[@]}")
  expect_lines "$(say '{1}, registry.log to have each name once for each run' "$when")" "$(sorted "${logged[@]}")" \
    "$(text_of "$out/registry.log")"
done

expected=$(say 'imperative.sh, which works, to be run twice with users.txt and {1}' "$lab/imp")
[[ -f $lab/imp/registry.log ]] || fail "$expected" "$(say 'there is no {1}' imp/registry.log)"
log=$(text_of "$lab/imp/registry.log")
for name in alice bob carol; do
  [[ -f $lab/imp/$name.txt ]] || fail "$expected" "$(say 'there is no {1}' "imp/$name.txt")"
  text=$(text_of "$lab/imp/$name.txt")
  [[ $text == "user $name" ]] || fail "$expected" "$(say '{1} holds: {2}' "imp/$name.txt" "$text")"
  times=$(times_logged "$name" "$log")
  ((times >= 2)) || fail "$expected" "$(say '{1} is logged {2} time(s) in imp/registry.log' "$name" "$times")"
done
