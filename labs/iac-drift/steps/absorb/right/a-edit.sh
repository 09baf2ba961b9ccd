absorb_port
apply
