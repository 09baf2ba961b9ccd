//! Expiry, stop and resume, reset, end and protect.

use jiff::Timestamp;
use labyard_tests::{Namespace, condition, eventually, text, time};
use serde_json::{Value, json};

async fn graded_session(ns: &Namespace, mut spec: Value) -> Value {
    let step = json!({"id": "one", "title": "One", "task": "Do it.", "check": "true"});
    ns.resource("Lab", "intro", json!({"steps": [step], "lifetime": {"maxTtl": "2h"}})).await;
    spec["lab"] = json!("intro");
    ns.session("a", spec).await;
    ns.ready("a").await;
    ns.labyard(["check", "a"]).await.success();
    ns.ready("a").await
}

#[tokio::test]
async fn a_session_expires_no_sooner_than_it_showed() {
    let ns = Namespace::shared().await;
    ns.session("ttl", json!({"ttl": "3s"})).await;
    ns.session("idle", json!({"idleTimeout": "3s"})).await;
    for (name, reason) in [("ttl", "Expired"), ("idle", "IdleTimeout")] {
        let session = ns.reason("LabSession", name, reason).await;
        assert_eq!(session["status"]["phase"], "Ended");
        assert!(time(&session, "expiresAt").duration_since(time(&session, "readyAt")).as_secs() >= 3);
        assert!(time(&session, "endedAt") >= time(&session, "expiresAt"));
        ns.gone("VirtualMachine", text(&session, "/status/vmName")).await;
    }
}

#[tokio::test]
async fn an_extension_stops_at_the_cap_and_a_lab_edit_takes_no_time_back() {
    let ns = Namespace::shared().await;
    let minutes =
        |session: &Value| time(session, "expiresAt").duration_since(time(session, "readyAt")).as_mins();
    assert_eq!(minutes(&graded_session(&ns, json!({"ttl": "1h"})).await), 60);
    ns.labyard(["extend", "a", "5h"]).await.success();
    ns.wait("LabSession", "a", |session| minutes(session) == 120).await;
    ns.resource("Lab", "intro", json!({"lifetime": {"maxTtl": "1s"}})).await;
    let session = ns.wait("LabSession", "a", |session| session["status"]["score"].is_null()).await;
    assert_eq!((minutes(&session), &session["status"]["phase"]), (120, &json!("Ready")));
}

#[tokio::test]
async fn the_time_shown_stands_when_the_lab_is_deleted_and_made_again_shorter() {
    let ns = Namespace::shared().await;
    ns.resource("Lab", "intro", json!({"lifetime": {"ttl": "1h", "maxTtl": "2h"}})).await;
    for name in ["plain", "extended"] {
        ns.session(name, json!({"lab": "intro"})).await;
        ns.ready(name).await;
    }
    let minutes_after_edit = async |name: &str, spec: Value| {
        let edited = ns.patch("LabSession", name, json!({"spec": spec})).await;
        let is_seen =
            |session: &Value| session["status"]["observedGeneration"] == edited["metadata"]["generation"];
        let session = ns.wait("LabSession", name, is_seen).await;
        time(&session, "expiresAt").duration_since(time(&session, "readyAt")).as_mins()
    };

    // The marker shows when the operator has seen each change to the Lab.
    ns.delete("Lab", "intro").await;
    eventually("the operator to miss the Lab", async || {
        let name = format!("marker-{}", fastrand::u32(..));
        ns.session(&name, json!({"lab": "intro"})).await;
        let marker = ns.wait("LabSession", &name, |session| condition(session, "Ready").is_object()).await;
        ns.delete("LabSession", &name).await;
        (condition(&marker, "Ready")["reason"] == "LabNotFound").then_some(())
    })
    .await;
    assert_eq!(minutes_after_edit("plain", json!({"drift": {"policy": "Report"}})).await, 60);
    assert_eq!(minutes_after_edit("extended", json!({"ttl": "5h"})).await, 120);

    ns.session("marker", json!({"lab": "intro"})).await;
    ns.resource("Lab", "intro", json!({"lifetime": {"ttl": "10m", "maxTtl": "10m"}})).await;
    ns.ready("marker").await;
    assert_eq!(minutes_after_edit("plain", json!({"drift": {"policy": "Repair"}})).await, 60);
    assert_eq!(minutes_after_edit("extended", json!({"drift": {"policy": "Report"}})).await, 120);
}

#[tokio::test]
async fn grades_survive_a_stop_a_reset_and_the_end() {
    let ns = Namespace::shared().await;
    let first = graded_session(&ns, json!({"machine": {"disk": {"type": "Persistent"}}})).await;
    let vm = text(&first, "/status/vmName");
    let disk = ns.get("PersistentVolumeClaim", vm).await.unwrap();

    ns.patch("LabSession", "a", json!({"spec": {"state": "Stopped"}})).await;
    ns.reason("LabSession", "a", "Stopped").await;
    ns.gone("VirtualMachineInstance", vm).await;
    ns.patch("LabSession", "a", json!({"spec": {"state": "Running"}})).await;
    let resumed = ns.ready("a").await;
    assert_eq!((&resumed["status"]["guestsLost"], text(&resumed, "/status/vmName")), (&Value::Null, vm));
    assert_eq!(
        ns.get("PersistentVolumeClaim", vm).await.unwrap()["metadata"]["uid"],
        disk["metadata"]["uid"]
    );

    ns.patch("LabSession", "a", json!({"spec": {"resets": 1}})).await;
    let is_fresh = |session: &Value| {
        session["status"]["observedResets"] == 1 && condition(session, "Ready")["status"] == "True"
    };
    let reset = ns.wait("LabSession", "a", is_fresh).await;
    ns.gone("PersistentVolumeClaim", vm).await;
    assert_eq!(reset["status"]["readyAt"], first["status"]["readyAt"]);

    ns.patch("LabSession", "a", json!({"spec": {"state": "Ended"}})).await;
    let ended = ns.reason("LabSession", "a", "Ended").await;
    ns.gone("VirtualMachine", text(&reset, "/status/vmName")).await;
    assert_eq!(
        (&ended["status"]["steps"], &ended["status"]["score"]),
        (&first["status"]["steps"], &json!("1/1"))
    );
}

#[tokio::test]
async fn a_setup_script_that_is_added_later_runs_on_a_fresh_disk_and_never_on_a_used_one() {
    let ns = Namespace::shared().await;
    let first = graded_session(&ns, json!({"machine": {"disk": {"type": "Persistent"}}})).await;
    let vm = text(&first, "/status/vmName");
    // The disk in use need not be the session's first.
    ns.delete("PersistentVolumeClaim", vm).await;
    ns.delete("VirtualMachineInstance", vm).await;
    ns.wait("LabSession", "a", |session| session["status"]["readyDisk"] != first["status"]["readyDisk"])
        .await;
    ns.labyard(["stop", "a", "--wait"]).await.success();
    ns.gone("VirtualMachineInstance", vm).await;
    ns.resource("Lab", "intro", json!({"setup": "# simulated: broken"})).await;
    ns.wait("LabSession", "a", |session| session["status"]["score"].is_null()).await;

    ns.patch("LabSession", "a", json!({"spec": {"state": "Running"}})).await;
    ns.ready("a").await;
    assert_eq!(ns.agent("a").await.state().await.unwrap().setup, None);
    ns.patch("LabSession", "a", json!({"spec": {"resets": 1}})).await;
    ns.reason("LabSession", "a", "SetupFailed").await;
}

#[tokio::test]
async fn activity_still_counts_when_the_secret_has_a_tolerated_edit() {
    let ns = Namespace::shared().await;
    graded_session(&ns, json!({"idleTimeout": "40s", "drift": {"policy": "Report"}})).await;
    let vm = text(&ns.ready("a").await, "/status/vmName").to_owned();
    ns.patch("Secret", &vm, json!({"stringData": {"note": "mine"}})).await;
    let shown = ns.wait("LabSession", "a", |session| condition(session, "InSync")["status"] == "False").await;

    let session = eventually("the expiry to move", async || {
        ns.labyard(["check", "a", "1", "--dry-run"]).await.success();
        let session = ns.get("LabSession", "a").await?;
        (time(&session, "expiresAt") > time(&shown, "expiresAt")).then_some(session)
    })
    .await;
    assert_eq!(session["status"]["phase"], "Ready");
}

#[tokio::test]
async fn a_class_shows_its_end_in_its_sessions_and_ends_them_itself_even_at_a_fraction_of_a_second() {
    let ns = Namespace::shared().await;
    ns.resource("Lab", "intro", json!({})).await;
    let class = json!({"lab": "intro", "members": [{"user": "ada"}], "endsAt": "2999-01-01T00:00:00.5Z"});
    ns.resource("LabClass", "c", class).await;
    let name = labyard_api::names::session("c", "ada", &Default::default());
    assert_eq!(ns.ready(&name).await["status"]["classEndsAt"], "2999-01-01T00:00:00Z");

    let soon = Timestamp::new(Timestamp::now().as_second() + 3, 900_000_000).unwrap();
    ns.patch("LabClass", "c", json!({"spec": {"endsAt": soon}})).await;
    let ended = ns.wait("LabSession", &name, |session| session["status"]["phase"] == "Ended").await;
    assert_eq!(condition(&ended, "Ready")["reason"], "Ended");
    assert_eq!(ended["metadata"]["annotations"]["labyard.dev/ended-by-class"], "true");
}

#[tokio::test]
async fn an_ephemeral_machine_cannot_be_stopped_even_if_its_lab_chose_the_disk() {
    let ns = Namespace::shared().await;
    graded_session(&ns, json!({})).await;
    ns.kubectl(["patch", "labsession", "a", "--type=merge", "-p", r#"{"spec":{"state":"Stopped"}}"#])
        .await
        .fails_with("Persistent");
}

#[tokio::test]
async fn protect_refuses_deleting_ending_and_resetting_but_not_its_namespace_going() {
    let ns = Namespace::shared().await;
    ns.session("a", json!({"protect": true})).await;
    ns.ready("a").await;
    ns.kubectl(["delete", "labsession", "a"]).await.fails_with("before deleting it");
    for (patch, refusal) in [
        (r#"{"spec":{"state":"Ended","protect":false}}"#, "ending"),
        (r#"{"spec":{"resets":1}}"#, "resetting"),
    ] {
        ns.kubectl(["patch", "labsession", "a", "--type=merge", "-p", patch]).await.fails_with(refusal);
    }
    ns.kubectl(["delete", "namespace", &ns.name, "--wait=false"]).await.success();
    ns.gone("LabSession", "a").await;
}
