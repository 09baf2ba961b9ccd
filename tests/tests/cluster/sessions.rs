//! A session's way to Ready, what it owns, and what is put right afterwards.

use labyard_tests::{Namespace, condition, eventually, repository, text};
use serde_json::{Value, json};

const OWNED: [&str; 5] =
    ["VirtualMachine", "VirtualMachineInstance", "Secret", "Service", "PersistentVolumeClaim"];

fn names(objects: &[Value]) -> Vec<&str> {
    objects.iter().map(|object| text(object, "/metadata/name")).collect()
}

#[tokio::test]
async fn a_session_is_ready_and_usable_before_its_probe_has_started() {
    let ns = Namespace::shared().await;
    ns.session("a", json!({"machine": {"image": "simulated/late-probe"}})).await;
    let status = ns.ready("a").await["status"].take();
    let vm = text(&status, "/vmName");
    assert!(ns.agent("a").await.state().await.unwrap().is_provisioned());
    assert_ne!(ns.get("VirtualMachine", vm).await.unwrap()["status"]["ready"], true);

    ns.wait("VirtualMachine", vm, |vm| vm["status"]["ready"] == true).await;
    assert_eq!(ns.ready("a").await["status"]["conditions"], status["conditions"]);
}

#[tokio::test]
async fn the_smallest_session_becomes_ready_behind_one_port_and_leaves_nothing() {
    let ns = Namespace::shared().await;
    ns.kubectl(["apply", "-f"]).args([repository().join("manifests/examples/session.yaml")]).await.success();
    ns.kubectl(["wait", "--for=condition=Ready", "labsession/alice", "--timeout=120s"]).await.success();
    let table = ns.kubectl(["get", "labsessions"]).await.success();
    let words: Vec<_> = table.split_whitespace().take(12).collect();
    assert_eq!(words.join(" "), "NAME LAB USER PHASE READY REASON SCORE AGE alice Ready True Ready");

    let session = ns.ready("alice").await;
    for kind in ["Ready", "VMReady", "Provisioned", "Isolated", "InSync"] {
        assert_eq!(condition(&session, kind)["status"], "True", "{kind}");
    }
    assert!(text(&session, "/status/inventory/substitutes/0").contains("simulated"));
    assert_eq!(session["status"]["start"], "Cold");
    let vm = text(&session, "/status/vmName");
    let service = ns.get("Service", vm).await.unwrap();
    assert_eq!(
        service["spec"]["ports"],
        json!([{"name": "grading", "port": 8080, "targetPort": 8080, "protocol": "TCP"}])
    );
    assert_eq!(
        names(&ns.list("NetworkPolicy").await),
        ["labyard-guests"],
        "provisioning egress is closed by Ready"
    );
    ns.event("alice", "Ready").await;

    let (_, token) = ns.guest("alice").await;
    for public in [json!(ns.list("Event").await).to_string(), session.to_string(), ns.cluster.log("operator")]
    {
        assert!(!public.contains(&token));
    }
    ns.delete("LabSession", "alice").await;
    for kind in OWNED {
        ns.gone(kind, vm).await;
    }
}

#[tokio::test]
async fn any_legal_name_works_and_any_user_stays_text() {
    let ns = Namespace::shared().await;
    let longest = format!("{}.{}", "9".repeat(126), "a".repeat(126));
    let cases =
        [(longest.as_str(), "$(reboot) `id` \"'"), ("1", "山田 太郎"), ("a.b-c", "no@example.com\nyes: 1")];
    for (name, user) in cases {
        ns.session(name, json!({"user": user})).await;
    }
    for (name, user) in cases {
        assert_eq!(ns.ready(name).await["spec"]["user"], user);
    }
}

#[tokio::test]
async fn deleted_objects_come_back_and_the_guest_never_notices() {
    let ns = Namespace::shared().await;
    ns.session("a", json!({"machine": {"egress": {"mode": "Internet"}}})).await;
    let before = ns.ready("a").await;
    let vm = text(&before, "/status/vmName");
    let (_, token) = ns.guest("a").await;
    for (kind, name) in
        [("Service", vm), ("Secret", vm), ("NetworkPolicy", vm), ("NetworkPolicy", "labyard-guests")]
    {
        let old = ns.get(kind, name).await.unwrap();
        ns.delete(kind, name).await;
        let new = ns.wait(kind, name, |new| new["metadata"]["uid"] != old["metadata"]["uid"]).await;
        assert_eq!((&new["data"], &new["spec"]["egress"]), (&old["data"], &old["spec"]["egress"]), "{kind}");
    }
    ns.event("a", "Repaired").await;
    assert_eq!(ns.guest("a").await.1, token);
    eventually("the guest to answer at its new address", async || ns.agent("a").await.state().await.ok())
        .await;
    assert_eq!(ns.ready("a").await["status"]["readyGuest"], before["status"]["readyGuest"]);
}

#[tokio::test]
async fn a_vm_that_loses_our_label_gets_it_back_and_is_never_halted() {
    let ns = Namespace::shared().await;
    ns.session("a", json!({"drift": {"policy": "Report"}})).await;
    let vm = text(&ns.ready("a").await, "/status/vmName").to_owned();
    let label = "app.kubernetes.io/managed-by";
    let before = ns.patch("VirtualMachine", &vm, json!({"metadata": {"labels": {label: null}}})).await;
    let after = ns.wait("VirtualMachine", &vm, |vm| vm["metadata"]["labels"][label] == "labyard").await;
    assert_eq!(after["metadata"]["generation"], before["metadata"]["generation"]);
    assert_eq!(after["spec"]["runStrategy"], "Always");
}

#[tokio::test]
async fn a_persistent_disk_is_said_to_be_kept_only_when_it_is() {
    let ns = Namespace::shared().await;
    ns.session("a", json!({"machine": {"disk": {"type": "Persistent"}}})).await;
    let vm = text(&ns.ready("a").await, "/status/vmName").to_owned();
    for (kind, fate) in
        [("VirtualMachineInstance", "files are kept"), ("PersistentVolumeClaim", "disk was deleted")]
    {
        ns.delete(kind, &vm).await;
        ns.wait("LabSession", "a", |session| {
            let ready = condition(session, "Ready");
            ready["status"] == "True" && text(ready, "/message").contains(fate)
        })
        .await;
    }
}

#[tokio::test]
async fn a_name_that_is_somebody_elses_is_reported_and_left_alone() {
    let ns = Namespace::shared().await;
    let uid = text(&ns.session("a", json!({"lab": "later"})).await, "/metadata/uid").to_owned();
    let name = labyard_api::names::vm("a", &uid, 0);
    let theirs = ns.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"a": "b"}})).await;
    ns.resource("Lab", "later", json!({})).await;

    let session = ns.reason("LabSession", "a", "NameTaken").await;
    assert!(text(condition(&session, "Ready"), "/message").contains(&format!("Secret {name}")));
    assert_eq!(ns.get("Secret", &name).await.unwrap(), theirs);
    assert_eq!(ns.get("VirtualMachine", &name).await.unwrap()["spec"]["runStrategy"], "Halted");
    ns.delete("Secret", &name).await;
    ns.ready("a").await;
}

#[tokio::test]
async fn a_session_keeps_its_machine_when_its_lab_changes_or_goes() {
    let ns = Namespace::shared().await;
    let step = json!({"id": "one", "title": "One", "task": "Do it.", "check": "true"});
    ns.resource("Lab", "intro", json!({"machine": {"cpu": 1}, "setup": "true"})).await;
    ns.session("a", json!({"lab": "intro"})).await;
    let before = ns.ready("a").await;
    assert_eq!(before["status"]["stages"].as_array().unwrap().last().unwrap()["name"], "setup");
    ns.resource("Lab", "intro", json!({"machine": {"cpu": 4}, "steps": [step]})).await;
    ns.wait("LabSession", "a", |session| session["status"]["score"] == "0/1").await;
    ns.delete("Lab", "intro").await;
    ns.patch("LabSession", "a", json!({"spec": {"protect": false}})).await;
    let after = ns.wait("LabSession", "a", |session| session["status"]["observedGeneration"] == 2).await;
    for field in ["phase", "machine", "readyGuest"] {
        assert_eq!(after["status"][field], before["status"][field]);
    }
}

#[tokio::test]
async fn a_lost_guest_is_brought_back_and_reported() {
    let ns = Namespace::shared().await;
    ns.session("a", json!({})).await;
    let vm = text(&ns.ready("a").await, "/status/vmName").to_owned();
    for (losses, kind) in [(1, "VirtualMachineInstance"), (2, "VirtualMachine")] {
        ns.delete(kind, &vm).await;
        let is_back = |session: &Value| {
            session["status"]["guestsLost"] == losses && session["status"]["phase"] == "Ready"
        };
        let session = ns.wait("LabSession", "a", is_back).await;
        assert!(text(condition(&session, "Ready"), "/message").contains("its files went with it"));
    }
    assert_eq!(ns.event("a", "GuestLost").await["type"], "Warning");
    assert_eq!(names(&ns.list("NetworkPolicy").await), ["labyard-guests"]);
}

#[tokio::test]
async fn a_session_that_lost_its_status_or_was_orphaned_adopts_its_vm() {
    let ns = Namespace::shared().await;
    let spec = json!({"user": "alice", "resets": 1});
    ns.session("a", spec.clone()).await;
    let before = ns.ready("a").await;

    ns.kubectl([
        "patch",
        "labsession",
        "a",
        "--subresource=status",
        "--type=merge",
        "-p",
        r#"{"status":null}"#,
    ])
    .await
    .success();
    assert_eq!(ns.ready("a").await["status"]["readyGuest"], before["status"]["readyGuest"]);

    ns.kubectl(["delete", "labsession", "a", "--cascade=orphan"]).await.success();
    ns.session("a", spec).await;
    assert_eq!(ns.ready("a").await["status"]["readyGuest"], before["status"]["readyGuest"]);
    assert_eq!(json!(ns.vms_by_owner().await), json!({"LabSession/a": [before["status"]["vmName"]]}));
}

#[tokio::test]
async fn a_session_made_again_after_a_plain_delete_gets_a_new_vm() {
    let ns = Namespace::shared().await;
    ns.session("a", json!({})).await;
    let first = ns.ready("a").await;
    ns.delete("LabSession", "a").await;
    ns.session("a", json!({})).await;
    assert_ne!(ns.ready("a").await["status"]["vmName"], first["status"]["vmName"]);
}
