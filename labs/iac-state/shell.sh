cd /root/iac-state
