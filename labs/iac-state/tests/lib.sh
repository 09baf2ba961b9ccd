set -e

# original NAME: prints the ID of the server of that name that holds data. `duplicate` prints the other's.
original() { cloud list | awk -v name="$1" '$2 == name && $3 != "empty" { print $1 }'; }
duplicate() { cloud list | awk -v name="$1" '$2 == name && $3 == "empty" { print $1 }'; }

end_other_run() {
  pkill "-${1:-TERM}" -x tofu
  while pgrep -x tofu >/dev/null; do sleep 0.1; done
}

protect() { sed -i "/^resource \"terraform_data\" \"$1\"/a lifecycle { prevent_destroy = ${2:-true} }" main.tf; }
