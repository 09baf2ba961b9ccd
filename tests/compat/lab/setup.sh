mkdir -p /root/notes
