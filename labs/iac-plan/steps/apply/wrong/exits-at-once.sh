# expect: iac-cache is not running
write_apply
edit apply.sh "s#tail -f /dev/null#true#"
./apply.sh
docker wait iac-cache
