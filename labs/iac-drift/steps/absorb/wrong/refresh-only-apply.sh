# expect: local_file.fw create
absorb_port
tofu apply -auto-approve -refresh-only
