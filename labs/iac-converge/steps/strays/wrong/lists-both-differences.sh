# expect: the output: receipt-1.txt
write_orphans
edit orphans.sh 's/^ls .*/comm -3 <(ls "$1") <(sort <<<"$known")/'
