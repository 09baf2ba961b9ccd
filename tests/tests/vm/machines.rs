//! Two bare guests on their private network.

use labyard_tests::{Namespace, Pair, text};
use serde_json::{Value, json};

use crate::step;

/// `stranger` is a Ready session of the same namespace.
pub async fn two_guests_find_each_other_and_nobody_else_does(ns: &Namespace, stranger: &str) {
    let labyard = || ns.labyard([""; 0]);
    let pair = Pair::new(&labyard);
    ns.apply(Pair::lab(&json!({"tools": [], "memory": "1Gi"}))).await;
    ns.session(Pair::NAME, json!({"lab": Pair::NAME})).await;
    let session = step("two boots", ns.ready(Pair::NAME)).await;

    step("ping", pings_of_every_size_that_fits_are_answered(&pair)).await;
    step("TCP", pair.they_reach_each_other()).await;
    let services = ns.list("Service").await;
    step("a stranger", pair.a_stranger_reaches_neither(stranger, &session, &services)).await;
    step("firewalls", commands_get_past_the_learners_firewall(&pair)).await;
    step("a lost machine", a_lost_machine_is_found_again(ns, &pair, &session)).await;
    ns.delete("LabSession", Pair::NAME).await;
}

/// The card's 1400 bytes, less VXLAN's 50 and the ping's own 28.
async fn pings_of_every_size_that_fits_are_answered(pair: &Pair<'_>) {
    let script = "
        cat /sys/class/net/lab0/mtu
        ping -c 1 -w 60 web >&2
        ping -c 1 -w 60 -M do -s 1322 web >&2";
    assert_eq!(pair.bash("control", script).await, "1350\n");
}

async fn commands_get_past_the_learners_firewall(pair: &Pair<'_>) {
    let firewall = |policy| format!("iptables -P INPUT {policy}; iptables -P OUTPUT {policy}");
    for machine in Pair::MACHINES {
        pair.bash(machine, &firewall("DROP")).await;
    }
    assert_eq!(pair.bash("control", "ping -c 1 -w 1 web >&2 || echo shut").await, "shut\n");
    pair.commands_run_on_the_other().await;
    // The other is about to be lost, and its firewall with it.
    pair.bash("control", &firewall("ACCEPT")).await;
}

async fn a_lost_machine_is_found_again(ns: &Namespace, pair: &Pair<'_>, session: &Value) {
    let boot = async |machine| pair.bash(machine, "cat /proc/sys/kernel/random/boot_id").await;
    let (control, web) = (boot("control").await, boot("web").await);
    ns.delete("VirtualMachineInstance", text(session, "/status/machines/1/vmName")).await;
    ns.wait("LabSession", Pair::NAME, |session| session["status"]["machines"][1]["guestsLost"] == 1).await;
    assert_eq!(boot("control").await, control, "the other machine can be used meanwhile");

    ns.ready(Pair::NAME).await;
    assert_eq!(boot("control").await, control);
    assert_ne!(boot("web").await, web);
    pings_of_every_size_that_fits_are_answered(pair).await;
    pair.commands_run_on_the_other().await;
}
