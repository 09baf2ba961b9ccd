//! `/openapi.json` as a generator and a fuzzer read it.

use labyard_tests::browser::{script, tool};
use labyard_tests::{Cluster, Namespace};
use serde_json::json;

async fn namespace_with_a_lab() -> Namespace {
    let ns = Cluster::sandbox().await.namespace().await;
    let step = |id, check| json!({"id": id, "title": id, "task": "Do it.", "check": check});
    let steps = [step("easy", "true"), step("hard", "fail 'more work' none")];
    let spec = json!({"title": "Hello", "lifetime": {"ttl": "1h"}, "steps": steps});
    ns.apply(
        json!({"apiVersion": "labyard.dev/v1", "kind": "Lab", "metadata": {"name": "hello"}, "spec": spec}),
    )
    .await;
    ns
}

#[tokio::test]
async fn a_generated_client_starts_grades_and_ends_a_lab() {
    let ns = namespace_with_a_lab().await;
    let (gateway, folder) = (ns.cluster.gateway().await, tempfile::tempdir().unwrap());
    let run = |program| ns.cluster.command(tool(program)).current_dir(&folder).env("NO_PROXY", "*");
    // The hooks only format the code.
    std::fs::write(folder.path().join("config.yaml"), "post_hooks: []").unwrap();
    run("python/bin/openapi-python-client")
        .args(["generate", "--meta=none", "--config=config.yaml", &format!("--url={gateway}/openapi.json")])
        .await
        .success();
    run("python/bin/python")
        .args([script("client.py")])
        .args([&gateway, &ns.name])
        .env("TOKEN", ns.token("labyard-backend").await)
        .env("PYTHONPATH", folder.path())
        .await
        .success();
    let session = &ns.list("LabSession").await[0];
    assert_eq!((&session["spec"]["state"], &session["status"]["score"]), (&json!("Ended"), &json!("1/2")));
}

#[tokio::test]
async fn schemathesis_finds_no_server_error_and_no_undescribed_reply() {
    let ns = namespace_with_a_lab().await;
    let class = json!({"lab": "hello", "members": [{"user": "ada"}]});
    ns.apply(json!({"apiVersion": "labyard.dev/v1", "kind": "LabClass", "metadata": {"name": "room"}, "spec": class})).await;
    ns.session("kept", json!({"lab": "hello"})).await;
    // These never boot, however often they are reset.
    for name in ["stopped", "doomed"] {
        let machine = json!({"disk": {"type": "Persistent"}});
        ns.session(name, json!({"lab": "hello", "state": "Stopped", "machine": machine})).await;
    }
    ns.ready("kept").await;
    let folder = tempfile::tempdir().unwrap();
    ns.cluster
        .command(tool("python/bin/schemathesis"))
        .args(["--config-file".into(), script("schemathesis.toml")])
        .args(["run", &format!("{}/openapi.json", ns.cluster.gateway().await)])
        .current_dir(&folder)
        .env("NO_PROXY", "*")
        .env("SCHEMATHESIS_HOOKS", script("hooks.py"))
        .env("NAMESPACE", &ns.name)
        .env("TOKEN", ns.token("labyard-instructor").await)
        .await
        .success();
    // Otherwise every request could have been turned away at the door.
    assert_eq!(ns.get("LabSession", "doomed").await.unwrap()["spec"]["state"], "Ended");
}
