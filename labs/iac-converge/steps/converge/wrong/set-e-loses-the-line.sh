# expect: exit code 1 and a line that starts with "error"
write_converge
edit converge.sh '1a set -e
  s/ || { echo .error: apply.*//'
