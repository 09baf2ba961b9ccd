for _ in 1 2; do
  bash /root/iac1/actual.sh >seen.json
  bash /root/iac1/plan.sh desired.json seen.json >plan3.txt || bash /root/iac1/apply.sh
done
