//! An operator that is upgraded while a guest boots, and a CLI of another version than the operator's.

use std::fs;

use kube::api::Patch;
use labyard_tests::{Cluster, Namespace, Node, faulty, text};
use serde_json::{Value, json};

const VM: &str = "VirtualMachine";

#[tokio::test]
async fn versions_may_differ() {
    let cluster = Cluster::builder(Node::Simulated).start().await;
    let (audited, upgraded) = (cluster.namespace().await, cluster.namespace().await);
    audited.session("a", json!({})).await;
    upgraded.session("running", faulty("downloads-agent")).await;
    let (session, running) = (audited.ready("a").await, upgraded.ready("running").await);

    // The node reads the old user-data only once the operator has gone, so the guest cannot get the old agent.
    let node = cluster.freeze("node").await;
    upgraded.session("booting", faulty("downloads-agent")).await;
    upgraded.guest("booting").await;
    cluster.kill("operator").await;
    drop(node);
    let booting = upgraded.get("LabSession", "booting").await.unwrap();
    let vm = text(&booting, "/status/vmName");
    upgraded.wait(VM, vm, |vm| vm["status"]["printableStatus"] == "Running").await;

    // The operator would write its own version over the objects, so this comes before it is back.
    drift_says_when_it_cannot_tell(&audited, text(&session, "/status/vmName")).await;

    replace_the_agent(&cluster);
    cluster.up().await.success();
    let ready = upgraded.ready("booting").await;
    assert_eq!((text(&ready, "/status/vmName"), &ready["status"]["guestsLost"]), (vm, &Value::Null));
    assert!(cluster.log("node").contains("404 Not Found"), "the guest never asked for the old agent");
    assert_eq!(upgraded.ready("running").await["status"]["readyGuest"], running["status"]["readyGuest"]);
}

/// Gives the operator an agent with another checksum, as a new release does.
fn replace_the_agent(cluster: &Cluster) {
    let path = cluster.home().with_file_name("labyard-agent");
    let (agent, permissions) = (fs::read(&path).unwrap(), fs::metadata(&path).unwrap().permissions());
    // The old file is a hard link to the build's own.
    fs::remove_file(&path).unwrap();
    fs::write(&path, [&agent[..], b"newer"].concat()).unwrap();
    fs::set_permissions(&path, permissions).unwrap();
}

async fn drift_says_when_it_cannot_tell(ns: &Namespace, vm: &str) {
    // The CLI now renders another VM than the operator wrote, as one of another version would.
    let patch = Patch::Merge(json!({"status": {"machine": {"cpu": 3}}}));
    ns.dynamic("LabSession").patch_status("a", &Default::default(), &patch).await.unwrap();
    let recorded = ns.get(VM, vm).await.unwrap();
    let machine =
        text(&recorded, "/metadata/annotations/labyard.dev~1machine").replace(r#""cpu":2"#, r#""cpu":3"#);
    ns.patch(VM, vm, json!({"metadata": {"annotations": {"labyard.dev/machine": machine}}})).await;
    assert_eq!(ns.labyard(["drift"]).await.success(), "OK\n");

    ns.patch(VM, vm, json!({"spec": {"template": {"spec": {"domain": {"cpu": {"cores": 7}}}}}})).await;
    let report = ns.labyard(["drift"]).await.exits(1);
    assert_eq!(report.lines().next(), Some(&*format!("UNKNOWN {VM}/{vm}")));
    assert!(report.contains("cannot tell"), "{report}");
    let data: Value = serde_json::from_str(&ns.labyard(["drift", "-o", "json"]).await.exits(1)).unwrap();
    assert_eq!((text(&data, "/result"), text(&data, "/objects/0/problem")), ("Unknown", "Unknown"));

    ns.patch("Service", vm, json!({"spec": {"selector": {"app": "other"}}})).await;
    let report = ns.labyard(["drift"]).await.exits(2);
    assert!(report.starts_with(&format!("DRIFT Service/{vm}")), "{report}");
}
