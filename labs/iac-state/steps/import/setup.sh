# shellcheck source=/dev/null
. /usr/local/lib/iac-state/projects.sh
enter wiki
launch web db
lose_state
