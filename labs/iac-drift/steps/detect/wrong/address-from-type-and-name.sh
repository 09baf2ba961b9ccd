# expect: that have a key, an index or a module
write_detect
edit detect.sh 's/?.address/? | .type + "." + .name/'
