# expect: with changes in the code only
write_detect
edit detect.sh 's/ -refresh-only//'
