#!/bin/bash
# Runs the author's own script once on each system, while the mirrors are in reach.
# shellcheck source=SCRIPTDIR/../lib.sh
source /usr/local/lib/labyard/lib.sh
# shellcheck source=SCRIPTDIR/../apt.sh
source /usr/local/lib/labyard/apt.sh

record=/var/lib/labyard/installed

if [[ -e $sealed || (-e $record && $(<"$record") == "$install_script;") ]]; then
    echo "The script has run on this system already"
    exit
fi
configure_apt
printf %s "$install_script" >"$scratch/install.sh"
cd /root || exit
HOME=/root LANG=C.UTF-8 env -u LC_ALL bash "$scratch/install.sh" || {
    status=$?
    # The cause goes into Events, so it must not join a last line of the script's.
    echo
    fail "exited with $status"
}
printf '%s;' "$install_script" >"$record"
