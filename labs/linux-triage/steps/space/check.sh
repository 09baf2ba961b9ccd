log=$(realpath "$shop/log")/orders.log
logger=$(pid_of logger)

# Processes come and go while find looks.
for descriptor in $(find /proc/[0-9]*/fd -lname "$log (deleted)" 2>/dev/null || true); do
  [[ ! -s $descriptor ]] || fail 'the deleted log to take no more space' 'it still takes all of it'
done
[[ -f $log && /proc/$logger/fd/3 -ef $log ]] || fail "logger to write to $log" 'it writes to a file that has no name'
(($(stat --format %s "$log") < 1024 * 1024)) || fail 'the 50 MB to be free' 'the new log is as large as the old one'
