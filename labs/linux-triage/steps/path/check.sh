orders=$(scratch)/orders.csv
first=$((RANDOM + 1)) second=$((RANDOM + 1))
printf '%s,%s\n' "$(unseen)" "$first" "$(unseen)" "$second" >"$orders"

for command in /usr/local/bin/shop-total shop-total; do
  run env "$command" "$orders"
  [[ $OUT == "$((first + second))" ]] || fail "$command to add up orders of $first and $second" "$(outcome)"
done
