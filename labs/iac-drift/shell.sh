cd /root/iac-drift
