# shellcheck source=/dev/null
. /usr/local/lib/iac-state/projects.sh
enter billing
launch web db
declare_servers worker

# An apply that waits at its prompt for ever, since nothing is written to the pipe that it reads.
prompt=$(mktemp -d)
mkfifo "$prompt/answer"
setsid tofu apply <>"$prompt/answer" &>"$prompt/screen" &
until grep -qs 'Enter a value' "$prompt/screen"; do
  kill -0 $!
  sleep 0.1
done
rm -r "$prompt"
