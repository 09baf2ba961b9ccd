# expect: -local localhost/probe-
write_actual
edit actual.sh 's# | ltrimstr("localhost/")##'
