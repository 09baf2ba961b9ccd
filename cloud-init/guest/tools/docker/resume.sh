# shellcheck shell=bash disable=SC2154
# Ready does not depend on the learner's Docker, so it waits only for the socket, on which a caller waits for the rest.
timeout "$limit" systemctl start docker.socket
systemctl start --no-block docker.service
