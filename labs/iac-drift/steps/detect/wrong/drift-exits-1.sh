# expect: found: exit code 1 and the output: DRIFT local_file.motd
write_detect
edit detect.sh 's/exit 2/exit 1/'
