# expect: it is allowed
cd /root/iac-state/archive
protect db false
