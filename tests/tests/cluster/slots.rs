//! A machine counts towards `limits` for as long as it exists. `failures::on_a_strict_cluster` runs these.

use labyard_tests::{Namespace, condition, eventually, faulty, text, time};
use serde_json::{Value, json};

const VM: &str = "VirtualMachine";
const VMI: &str = "VirtualMachineInstance";

fn is_admitted(session: &Value) -> bool {
    session["status"]["vmName"].is_string()
}

/// Needs `perUser: 1`, and a short `startDeadline` and `retention`.
pub async fn a_failed_session_counts_until_its_machine_goes_and_is_then_deleted(ns: Namespace) {
    let history = ns.history("LabSession").await;
    ns.resource("Lab", "broken", json!({"setup": "# simulated: broken"})).await;
    ns.session("first", json!({"lab": "broken", "user": "ada"})).await;
    let failed = history.first("first", |session| session["status"]["phase"] == "Failed").await;
    let vm = text(&failed, "/status/vmName");
    ns.session("retry", json!({"user": "ada"})).await;

    eventually("the failed session's VM to go", async || {
        let (first, retry) =
            (ns.get("LabSession", "first").await, ns.get("LabSession", "retry").await.unwrap());
        let Some(vm) = ns.get(VM, vm).await else { return Some(()) };
        assert!(!is_admitted(&retry), "a retry started beside the failed session's VM");
        assert!(first.is_some() || vm["metadata"]["deletionTimestamp"].is_string());
        None
    })
    .await;
    assert!(time(&failed, "failedAt") >= time(&failed, "startedAt"));
    ns.ready("retry").await;
    ns.gone("LabSession", "first").await;
}

/// Needs `perNamespace: 3`.
pub async fn ended_and_deleted_sessions_count_until_their_machines_go(ns: Namespace) {
    for name in ["ended", "deleted", "kept"] {
        ns.session(name, faulty("slow-stop")).await;
    }
    for name in ["ended", "deleted", "kept"] {
        ns.ready(name).await;
    }
    for name in ["next", "last"] {
        ns.session(name, json!({})).await;
        ns.reason("LabSession", name, "WaitingForSlot").await;
    }
    ns.patch("LabSession", "ended", json!({"spec": {"state": "Ended"}})).await;
    ns.delete("LabSession", "deleted").await;
    eventually("both slots to be given away", async || {
        let last = ns.get("LabSession", "last").await.unwrap();
        let vms = ns.list(VM).await.len();
        assert!(vms <= 3, "{vms} VMs exist, over a limit of 3");
        (last["status"]["phase"] == "Ready").then_some(())
    })
    .await;
    ns.ready("next").await;
}

/// Needs `perUser: 1`.
pub async fn a_session_is_stopped_and_frees_its_slot_only_once_its_instance_has_gone(ns: Namespace) {
    let history = ns.history("LabSession").await;
    let machine = json!({"image": "simulated/slow-stop", "disk": {"type": "Persistent"}});
    ns.session("slow", json!({"user": "ada", "machine": machine})).await;
    let vm = text(&ns.ready("slow").await, "/status/vmName").to_owned();
    ns.session("next", json!({"user": "ada"})).await;
    ns.reason("LabSession", "next", "WaitingForSlot").await;

    let stop = async {
        ns.labyard(["stop", "slow", "--wait"]).await.success();
        assert!(ns.get(VMI, &vm).await.is_none(), "`stop --wait` returned before the instance had gone");
    };
    let next = async {
        history.first("next", is_admitted).await;
        assert!(ns.get(VMI, &vm).await.is_none(), "the slot was freed before the instance had gone");
    };
    tokio::join!(stop, next);
    let stopping = history.first("slow", |session| condition(session, "Ready")["reason"] == "Stopping").await;
    assert_eq!(stopping["status"]["phase"], "Pending");
    assert_eq!(ns.reason("LabSession", "slow", "Stopped").await["status"]["phase"], "Stopped");
    ns.ready("next").await;
}

/// Needs `perUser: 1`.
pub async fn a_deleted_sessions_machine_counts_against_its_user(ns: Namespace) {
    let history = ns.history("LabSession").await;
    ns.session("first", json!({"user": "ada", "machine": {"image": "simulated/slow-stop"}})).await;
    let vm = text(&ns.ready("first").await, "/status/vmName").to_owned();
    ns.delete("LabSession", "first").await;
    ns.session("second", json!({"user": "ada"})).await;
    history.first("second", is_admitted).await;
    assert!(ns.get(VMI, &vm).await.is_none(), "the slot was freed before the instance had gone");
}
