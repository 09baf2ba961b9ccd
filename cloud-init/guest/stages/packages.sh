#!/bin/bash
# Installs the packages of a machine that has no Docker, whose stage would do that.
# shellcheck source=SCRIPTDIR/../lib.sh
source /usr/local/lib/labyard/lib.sh
# shellcheck source=SCRIPTDIR/../apt.sh
source /usr/local/lib/labyard/apt.sh

install_packages
