mkdir -p /root/iac1
