# expect: found: exit code 0 and the output: OK
write_detect
edit detect.sh '/tofu plan/s/||.*//'
