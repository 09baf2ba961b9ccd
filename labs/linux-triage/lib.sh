shop=/usr/local/shop

# pid_of SERVICE: prints the process ID that shopctl has for it, or fails.
pid_of() {
  local status
  status=$(shopctl status "$1") || fail "\`shopctl status $1\` to say that it is running" "$status"
  echo "${status##* }"
}
