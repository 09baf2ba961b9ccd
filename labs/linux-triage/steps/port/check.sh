web=$(pid_of web)
pid_of metrics >/dev/null

# The kernel's table names the socket that listens on 8000, which is 1F40. Asking for a page would write to the log.
socket=$(awk '$2 ~ /:1F40$/ && $4 == "0A" { print $10; exit }' /proc/net/tcp)
[[ -n $(find "/proc/$web/fd" -lname "socket:\[$socket\]") ]] || fail 'web to listen on port 8000' 'it runs, but not on that port'
