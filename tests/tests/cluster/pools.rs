//! Warm pools, when nothing else goes wrong. `faults.rs` has the rest.

use std::time::Duration;

use jiff::Timestamp;
use kube::api::Patch;
use labyard_tests::{Namespace, eventually, text};
use serde_json::{Value, json};

async fn full(ns: &Namespace, size: usize) -> Vec<String> {
    eventually(&format!("{size} ready spares"), async || {
        let pool = ns.get("LabPool", "p").await?;
        let spares = ns.vms_by_owner().await.remove("LabPool/p").unwrap_or_default();
        (pool["status"]["ready"] == size && spares.len() == size).then_some(spares)
    })
    .await
}

#[tokio::test]
async fn a_session_takes_a_ready_spare_once_and_the_pool_refills() {
    let ns = Namespace::shared().await;
    ns.resource("Lab", "intro", json!({"setup": "true", "machine": {"memory": "2048Mi"}})).await;
    ns.resource("LabPool", "p", json!({"size": 1})).await;
    let spare = full(&ns, 1).await.remove(0);
    let instance = ns.get("VirtualMachineInstance", &spare).await.unwrap();

    ns.session("other-machine", json!({"machine": {"cpu": 1}})).await;
    assert_eq!(ns.ready("other-machine").await["status"]["start"], "Cold");
    ns.session("a", json!({"lab": "intro"})).await;
    let status = &ns.ready("a").await["status"];
    assert_eq!((&status["start"], &status["readyGuest"]), (&json!("Warm"), &instance["metadata"]["uid"]));
    assert_eq!(status["stages"][6]["name"], "setup");
    assert!(crate::monitoring::metrics(&ns.cluster).await.contains(r#"labyard_starts_total{start="Warm"}"#));
    let metadata = &ns.get("VirtualMachine", &spare).await.unwrap()["metadata"];
    assert_eq!(metadata["managedFields"], Value::Null);
    let labels = &metadata["labels"];
    assert_eq!((&labels["labyard.dev/session"], &labels["labyard.dev/pool"]), (&json!("a"), &Value::Null));

    assert_ne!(full(&ns, 1).await, std::slice::from_ref(&spare));
    ns.delete("LabPool", "p").await;
    eventually("the spare to go", async || {
        (!ns.vms_by_owner().await.contains_key("LabPool/p")).then_some(())
    })
    .await;
    assert_eq!(ns.ready("a").await["status"]["readyGuest"], instance["metadata"]["uid"]);
    ns.patch("LabSession", "a", json!({"spec": {"state": "Ended"}})).await;
    ns.gone("VirtualMachine", &spare).await;
}

#[tokio::test]
async fn with_no_ready_spare_a_session_takes_one_that_is_booting() {
    let ns = Namespace::shared().await;
    let machine = json!({"image": "simulated/hang-images"});
    ns.resource("LabPool", "p", json!({"size": 1, "machine": machine})).await;
    ns.wait("LabPool", "p", |pool| pool["status"]["spares"] == 1).await;
    let spare = ns.vms_by_owner().await.remove("LabPool/p").unwrap().remove(0);
    ns.session("a", json!({"machine": machine})).await;
    assert_eq!(text(&ns.reason("LabSession", "a", "Provisioning").await, "/status/vmName"), spare);
}

#[tokio::test]
async fn a_pool_follows_kubectl_scale_its_windows_and_its_machine() {
    let ns = Namespace::shared().await;
    ns.resource("LabPool", "p", json!({})).await;
    ns.kubectl(["scale", "labpool/p", "--replicas=3"]).await.success();
    let three = full(&ns, 3).await;

    let start = Timestamp::now() + Duration::from_secs(2);
    let window = json!({"start": start, "end": start + Duration::from_secs(3600), "size": 1});
    ns.patch("LabPool", "p", json!({"spec": {"windows": [window]}})).await;
    let one = full(&ns, 1).await.remove(0);
    assert!(three.contains(&one));

    ns.patch("LabPool", "p", json!({"spec": {"machine": {"cpu": 1}}})).await;
    ns.gone("VirtualMachine", &one).await;
    let new = ns.get("VirtualMachine", &full(&ns, 1).await[0]).await.unwrap();
    assert_eq!(new["spec"]["template"]["spec"]["domain"]["cpu"]["cores"], 1);
}

#[tokio::test]
async fn a_pool_grows_with_demand_and_shrinks_when_it_has_gone() {
    let ns = Namespace::shared().await;
    ns.resource("LabPool", "p", json!({"autoscale": {"max": 2}})).await;
    ns.wait("LabPool", "p", |pool| pool["status"]["sizedBy"] == "Min").await;
    ns.session("other-machine", json!({"machine": {"cpu": 1}})).await;
    ns.ready("other-machine").await;
    ns.session("a", json!({})).await;
    assert_eq!(ns.ready("a").await["status"]["start"], "Cold");
    full(&ns, 1).await;
    let pool = ns.wait("LabPool", "p", |pool| pool["status"]["demand"]["bootMillis"].is_i64()).await;
    let one_start = pool["status"]["demand"]["startsPerDay"].as_i64().unwrap();
    assert_eq!((one_start, text(&pool, "/status/sizedBy")), (180, "Demand"));

    ns.session("b", json!({})).await;
    assert_eq!(ns.ready("b").await["status"]["start"], "Warm");
    ns.wait("LabPool", "p", |pool| pool["status"]["demand"]["startsPerDay"].as_i64() > Some(one_start)).await;

    // The status is all that the operator remembers, so it can stand in for a busy time, and then for a quiet one.
    let remember = async |demand: Value| {
        let patch = Patch::Merge(json!({"status": {"demand": demand}}));
        ns.dynamic("LabPool").patch_status("p", &Default::default(), &patch).await.unwrap();
    };
    remember(json!({"startsPerDay": 1_000_000})).await;
    let two = full(&ns, 2).await;
    let listed = ns.labyard(["pool", "list"]).await.success();
    assert!(listed.contains("autoscale.max is 2. Demand asks for"), "{listed}");
    let listed = ns.kubectl(["get", "labpools"]).await.success();
    assert!(listed.contains("SIZED-BY") && listed.contains(" Max "), "{listed}");

    remember(json!({"lastStartAt": "2020-01-01T00:00:00Z"})).await;
    full(&ns, 0).await;
    ns.gone("VirtualMachine", &two[0]).await;
}
