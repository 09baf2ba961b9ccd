#!/bin/bash
# Installs the agent unless the image has one. systemd runs this again until the network lets it through.
[[ -x /usr/local/bin/labyard-agent ]] && exit
# shellcheck source=SCRIPTDIR/lib.sh
source /usr/local/lib/labyard/lib.sh

# Which would otherwise interrupt the download.
bash /usr/local/lib/labyard/network.sh
attempts=1
# The operator is inside the cluster.
unset http_proxy https_proxy
download agent /usr/local/bin/.labyard-agent
chmod 755 /usr/local/bin/.labyard-agent
mv /usr/local/bin/.labyard-agent /usr/local/bin/labyard-agent
