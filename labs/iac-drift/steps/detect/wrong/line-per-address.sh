# expect: just the line: DRIFT local_file.cache local_file.motd
write_detect
edit detect.sh 's/echo "DRIFT $drift"/printf "DRIFT %s\\n" $drift/'
