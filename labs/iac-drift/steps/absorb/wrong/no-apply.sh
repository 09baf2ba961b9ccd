# expect: local_file.fw create
absorb_port
