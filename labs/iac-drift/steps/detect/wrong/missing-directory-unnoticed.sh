# expect: that does not exist
write_detect
edit detect.sh '/^cd/s/||.*//'
