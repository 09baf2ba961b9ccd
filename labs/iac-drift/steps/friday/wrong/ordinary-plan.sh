# expect: found: # local_file.fw will be created
open_port
tofu plan >drift.txt
