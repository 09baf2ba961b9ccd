//! `spec.restarts`, and the command that raises it.

use labyard_tests::{Namespace, condition, faulty, text};
use serde_json::{Value, json};

async fn instance_uid(ns: &Namespace, session: &Value) -> Value {
    let instance = ns.get("VirtualMachineInstance", text(session, "/status/vmName")).await.unwrap();
    instance["metadata"]["uid"].clone()
}

#[tokio::test]
async fn a_restart_asked_for_twice_boots_the_same_disk_once_and_is_no_loss() {
    let ns = Namespace::shared().await;
    let mut spec = faulty("slow-stop");
    (spec["machine"]["disk"], spec["protect"]) = (json!({"type": "Persistent"}), json!(true));
    ns.session("a", spec).await;
    let before = ns.ready("a").await;
    let first = instance_uid(&ns, &before).await;

    ns.labyard(["restart", "a"]).await.success();
    assert_eq!(ns.reason("LabSession", "a", "Restarting").await["status"]["phase"], "Starting");
    ns.labyard(["restart", "a", "--wait"]).await.success();
    let after = ns.ready("a").await;
    assert_ne!(instance_uid(&ns, &after).await, first);
    for field in ["vmName", "readyDisk", "guestsLost", "readyAt"] {
        assert_eq!(after["status"][field], before["status"][field], "{field}");
    }
    assert_eq!(after["status"]["observedRestarts"], 2);
    assert_eq!(condition(&after, "InSync")["status"], "True");
}

#[tokio::test]
async fn a_restart_that_would_lose_files_is_asked_about_and_refused_if_they_are_protected() {
    let ns = Namespace::shared().await;
    ns.session("a", json!({"protect": true})).await;
    ns.ready("a").await;
    ns.labyard(["restart", "a", "--yes"]).await.fails_with("would lose its files");
    let patch = ["patch", "labsession", "a", "--type=merge", "-p", r#"{"spec": {"restarts": 1}}"#];
    ns.kubectl(patch).await.fails_with("would lose its Ephemeral disk");

    ns.patch("LabSession", "a", json!({"spec": {"protect": false}})).await;
    ns.labyard(["restart", "a"]).await.fails_with("erases its files");
    ns.labyard(["restart", "a", "--yes", "--wait"]).await.success();
}

#[tokio::test]
async fn a_session_that_is_made_with_restarts_boots_once() {
    let ns = Namespace::shared().await;
    let history = ns.history("LabSession").await;
    ns.session("a", json!({"restarts": 3})).await;
    let first = history.first("a", |session| session["status"]["vmName"].is_string()).await;
    assert_eq!(first["status"]["observedRestarts"], 3);
}
