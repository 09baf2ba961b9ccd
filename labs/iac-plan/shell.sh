cd /root/iac1
