cd /root/iac-state/archive
protect db
