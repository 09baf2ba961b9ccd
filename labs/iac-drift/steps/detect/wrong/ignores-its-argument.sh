# expect: with code that does not parse
write_detect
edit detect.sh 's#"$1"#/root/iac-drift#'
