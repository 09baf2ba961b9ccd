# expect: just these strays
write_orphans
edit orphans.sh 's#"$1"#"$2/decl"#'
