mkdir -p /root/iac-drift
