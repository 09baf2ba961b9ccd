# shellcheck source=/dev/null
. /usr/local/lib/iac-state/projects.sh
enter blog
launch web db
lose_state
tofu apply -auto-approve
