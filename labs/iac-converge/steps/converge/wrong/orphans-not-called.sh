# expect: without that script
write_converge
edit converge.sh 's#"$(dirname "$0")/orphans.sh" "$2" "$1"#ls "$2" | grep -vxF "$(grep -o "[^/]*txt" "$1/terraform.tfstate")"#'
