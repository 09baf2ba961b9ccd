# expect: it is protected too
cd /root/iac-state/archive
protect db
protect web
