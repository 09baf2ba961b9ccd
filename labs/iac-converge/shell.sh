cd /root/iac-conv
