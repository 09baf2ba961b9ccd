mkdir -p /root/iac-conv
