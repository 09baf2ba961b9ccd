#!/bin/bash
# Becomes the agent. Only its listening socket is in the network card's namespace: what it starts and dials is the learner's.
[[ -e /run/labyard/network ]] || bash /usr/local/lib/labyard/network.sh || exit
echo "Labyard: starting the agent" >&2
if [[ $(</run/labyard/network) == shared ]]; then exec /usr/local/bin/labyard-agent; fi
exec nsenter --net=/dev/.labyard-net systemd-socket-activate --listen=0.0.0.0:8080 \
    nsenter --net=/proc/1/ns/net /usr/local/bin/labyard-agent --listen-fd 3
