# shellcheck shell=bash disable=SC2154
# shellcheck source=SCRIPTDIR/node.sh
source /usr/local/lib/labyard/tools/kubernetes/node.sh
if [[ $private_network != true ]]; then start_alone; fi
