# expect: just the line: DRIFT local_file.motd
write_detect
edit detect.sh s/resource_drift/resource_changes/
