# expect: no output for another project
write_orphans
edit orphans.sh 's#"$2"#/root/iac-conv#'
