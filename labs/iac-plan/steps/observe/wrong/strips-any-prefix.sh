# expect: -team probe-
write_actual
edit actual.sh 's#ltrimstr("localhost/")#split("/")[-1]#'
