set -e
shop=/usr/local/shop

# end_server PORT: ends whatever serves there, and waits until it has gone.
end_server() {
  pkill -f "http[.]server.* $1"
  while pgrep -f "http[.]server.* $1" >/dev/null; do sleep 0.1; done
}
