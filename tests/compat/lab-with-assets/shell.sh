cd /root/app || return
