# shellcheck source=/dev/null
. /usr/local/lib/iac-state/projects.sh
enter archive
launch web db
