mkdir -p /root/iac-state
