# expect: just the line: DRIFT local_file.cache local_file.motd
write_detect
edit detect.sh 's/DRIFT $drift/DRIFT local_file.motd/'
