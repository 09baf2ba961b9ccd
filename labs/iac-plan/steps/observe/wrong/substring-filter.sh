# expect: busybox:1.36
write_actual
edit actual.sh 's/startswith/contains/'
