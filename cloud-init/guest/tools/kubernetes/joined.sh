# shellcheck shell=bash disable=SC2154
# The machines that have this tool form one cluster. A failure here keeps the learner out, so only making the cluster can fail.
# shellcheck source=SCRIPTDIR/node.sh
source /usr/local/lib/labyard/tools/kubernetes/node.sh

# A later join may end this script, and must not cut kubeadm short.
unit=labyard-kubeadm.service
log=/run/labyard/kubeadm.log

# start_unit RESTART SCRIPT ARGUMENT...
start_unit() {
    if is_at_work; then return; fi
    rm -f $log
    systemd-run --quiet --collect --unit=$unit --property="Restart=$1" --property=RestartSec=$((5 * time_scale)) \
        --property=StartLimitIntervalSec=0 --property=StandardOutput=append:$log /bin/bash "$here/$2" "${@:3}"
}

is_at_work() {
    [[ $(systemctl show --value --property=ActiveState $unit) == activ* ]]
}

has_ended() {
    ! is_at_work
}

lead() {
    if [[ -e $cluster_id ]]; then
        $was_connected || resume_control_plane
        return
    fi
    start_unit no control-plane.sh init "$LABYARD_MACHINE" "$LABYARD_ADDRESS"
    until within 600 has_ended; do :; done
    cat $log
    [[ -e $cluster_id ]]
}

ask_for_id() {
    answer=$(labyard-on "${nodes[0]}" bash "$here/control-plane.sh" id "$LABYARD_MACHINE" </dev/null 2>/dev/null)
}

is_member() {
    [[ -e $cluster_id && $(<"$cluster_id") == "${answer%%$'\n'*}" ]]
}

follow() {
    local answer
    # A control plane that has none is making one, and says so itself if it cannot.
    until within 600 ask_for_id; do :; done
    if is_member; then return; fi
    start_unit on-failure worker.sh "$LABYARD_MACHINE" "$LABYARD_ADDRESS" "$own_place" "${nodes[0]}"
    within 150 is_member || true
    cat $log
    if is_member; then return; fi
    [[ $answer == *known ]] || fail "this machine has not joined the cluster of ${nodes[0]}: $(tail -n 1 $log)"
    echo "The control plane does not take this node back, which is left to the learner. The node goes on trying"
}

nodes=() own_place=0 was_connected=false
if [[ -e $connected ]]; then was_connected=true; fi
while read -r name address its_tools; do
    [[ ,$its_tools, == *,kubernetes,* ]] || continue
    if [[ $name == "$LABYARD_MACHINE" ]]; then
        own_place=${#nodes[@]}
    else
        ip route replace "$(pod_range_of ${#nodes[@]})" via "$address" dev lab0 || echo "There is no route to the pods of $name"
    fi
    nodes+=("$name")
done <<<"$LABYARD_MACHINES"
connect || [[ -e $cluster_id ]] || fail "the pod network cannot be set up: the kernel needs the modules br_netfilter and nf_tables"
if ((own_place == 0)); then lead; else follow; fi
