# expect: no name or image missing or empty
write_actual
edit actual.sh 's/, image: .*))})/})/'
