//! `labyard report` leaves out the secrets that are planted wherever it looks.

use labyard_tests::{Command, Namespace, text};
use serde_json::json;

use crate::{fields, items};

#[tokio::test]
async fn a_bundle_has_the_session_and_none_of_its_secrets() {
    let ns = Namespace::shared().await;
    let step = json!({"id": "one", "title": "One", "task": "Do it.", "check": ": planted-answer"});
    ns.resource("Lab", "intro", json!({"title": "Intro", "setup": ": planted-password", "steps": [step]}))
        .await;
    ns.session("alice", json!({"lab": "intro"})).await;
    let session = ns.ready("alice").await;
    let (vm, agent_token) = (text(&session, "/status/vmName"), ns.guest("alice").await.1);
    let link = ns.labyard(["open", "alice", "--print"]).await.success();
    let link_token = &link[link.find("labyard1.").unwrap()..].trim();
    let bearer = ns.token("labyard-backend").await;
    let key = ["-n", "labyard-system", "get", "secret", "labyard-key", "-o=jsonpath={.data.key}"];
    let key = ns.cluster.kubectl(key).await.success();

    let leak = format!("{agent_token} {link} {bearer} {key} http://me:planted-proxy@proxy.invalid");
    let about = json!({"kind": "LabSession", "name": "alice", "namespace": ns.name});
    let metadata = json!({"name": "leak", "annotations": {"note": "planted-annotation"}});
    let event = json!({"apiVersion": "v1", "kind": "Event", "metadata": metadata, "involvedObject": about,
        "reason": "Careless", "message": leak});
    ns.apply(event).await;
    let mut spec = ns.get("VirtualMachine", vm).await.unwrap()["spec"].clone();
    spec["runStrategy"] = json!("Halted");
    spec["template"]["spec"]["volumes"][2]["cloudInitNoCloud"] =
        json!({"userData": "#cloud-config\npassword: planted"});
    let metadata = json!({"name": "by-hand", "labels": {"app.kubernetes.io/managed-by": "labyard"}});
    ns.apply(
        json!({"apiVersion": "kubevirt.io/v1", "kind": "VirtualMachine", "metadata": metadata, "spec": spec}),
    )
    .await;

    ns.session("bob", json!({"lab": "intro", "machine": {"image": "simulated/fail-setup"}})).await;
    let failed = ns.wait("LabSession", "bob", |session| session["status"]["phase"] == "Failed").await;
    let setup = items(&failed["status"]["stages"]).find(|stage| stage["name"] == "setup").unwrap();
    let printed = text(setup, "/log").lines().next().unwrap();

    let folder = tempfile::tempdir().unwrap();
    let file = ns.labyard(["report"]).current_dir(&folder).await.success();
    let bundle = Command::new("tar").args(["-xzOf", file.trim()]).current_dir(&folder).await.success();
    for wanted in [vm, "by-hand", "Careless", "your-permissions", "startDeadline", "labyard-guests"] {
        assert!(bundle.contains(wanted), "no {wanted} in:\n{bundle}");
    }
    let secret = ns.get("Secret", vm).await.unwrap();
    let encoded = fields(&secret["data"]).map(|(_, value)| text(value, ""));
    let signatures = [link_token, bearer.as_str()].map(|token| token.rsplit('.').next().unwrap());
    for secret in
        ["planted", "#cloud-config", printed, &agent_token, &key].into_iter().chain(signatures).chain(encoded)
    {
        assert!(!bundle.contains(secret), "the bundle has {secret}");
    }
    ns.labyard(["report", file.trim()]).current_dir(&folder).await.fails_with("exists");
}
