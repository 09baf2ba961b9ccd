//! Hand edits: what the operator repairs or reports, and what `labyard drift` says of them.

use labyard_tests::{Cluster, Namespace, Node, condition, eventually, text};
use serde_json::{Value, json};

async fn ready_vm(ns: &Namespace, name: &str, spec: Value) -> String {
    ns.session(name, spec).await;
    text(&ns.ready(name).await, "/status/vmName").to_owned()
}

async fn edit_by_hand(ns: &Namespace, vm: &str) {
    ns.patch(
        "VirtualMachine",
        vm,
        json!({"spec": {"template": {"spec": {"domain": {"cpu": {"cores": 7}}}}}}),
    )
    .await;
    ns.patch("Service", vm, json!({"spec": {"selector": {"app": "other"}}})).await;
}

async fn guest(ns: &Namespace, vm: &str) -> Value {
    ns.get("VirtualMachineInstance", vm).await.unwrap()["metadata"]["uid"].clone()
}

async fn settles(ns: &Namespace) {
    eventually("OK", async || (ns.labyard(["drift"]).await.stdout == "OK\n").then_some(())).await;
}

#[tokio::test]
async fn report_leaves_edits_ignore_hides_them_and_repair_keeps_the_guest() {
    let ns = Namespace::shared().await;
    let vm = ready_vm(&ns, "a", json!({"drift": {"policy": "Report"}})).await;
    let before = guest(&ns, &vm).await;
    edit_by_hand(&ns, &vm).await;
    let reports = |service: bool| {
        move |session: &Value| {
            let in_sync = condition(session, "InSync");
            let names = |kind| in_sync["message"].as_str().is_some_and(|message| message.contains(kind));
            in_sync["status"] == "False" && names("VirtualMachine/") && names("Service/") == service
        }
    };
    ns.wait("LabSession", "a", reports(true)).await;
    let report = ns.labyard(["drift"]).await.exits(2);
    assert!(report.starts_with(&format!("DRIFT Service/{vm} VirtualMachine/{vm}\n")), "{report}");
    assert!(report.contains("spec.template.spec.domain.cpu.cores: 7 -> 2"), "{report}");

    ns.patch(
        "LabSession",
        "a",
        json!({"spec": {"drift": {"ignore": [{"kind": "Service", "path": "spec.selector"}]}}}),
    )
    .await;
    ns.wait("LabSession", "a", reports(false)).await;
    assert!(!ns.labyard(["drift"]).await.exits(2).contains("Service"));

    ns.patch("LabSession", "a", json!({"spec": {"drift": {"policy": "Repair"}}})).await;
    ns.wait("LabSession", "a", |session| condition(session, "InSync")["status"] == "True").await;
    assert_eq!(ns.labyard(["drift"]).await.success(), "OK\n");
    assert_eq!(ns.get("Service", &vm).await.unwrap()["spec"]["selector"]["app"], "other");
    assert_eq!(
        ns.get("VirtualMachine", &vm).await.unwrap()["spec"]["template"]["spec"]["domain"]["cpu"]["cores"],
        2
    );
    assert_eq!(guest(&ns, &vm).await, before);
}

#[tokio::test]
async fn untouched_machines_of_every_sort_are_ok_and_a_missing_permission_is_not() {
    let ns = Namespace::shared().await;
    ns.resource("LabPool", "spares", json!({"size": 1})).await;
    ns.session("provisioning", json!({"machine": {"image": "simulated/hang-docker"}})).await;
    ready_vm(&ns, "online", json!({"machine": {"egress": {"mode": "Internet"}}})).await;
    ready_vm(&ns, "stopped", json!({"machine": {"disk": {"type": "Persistent"}}})).await;
    ns.labyard(["stop", "stopped", "--wait"]).await.success();
    ns.wait("LabSession", "provisioning", |session| session["status"]["phase"] == "Provisioning").await;
    ns.wait("LabPool", "spares", |pool| pool["status"]["ready"] == 1).await;
    assert_eq!(
        ns.labyard(["drift", "-o", "json"]).await.json(),
        json!({"result": "Ok", "objects": [], "unchecked": []})
    );

    let directory = tempfile::tempdir().unwrap();
    let mut kubeconfig: Value =
        serde_yaml::from_slice(&std::fs::read(ns.cluster.kubeconfig()).unwrap()).unwrap();
    kubeconfig["users"][0]["user"] = json!({"token": ns.token("labyard-viewer").await});
    let path = directory.path().join("kubeconfig");
    std::fs::write(&path, kubeconfig.to_string()).unwrap();
    let refused = ns.labyard(["drift"]).env("KUBECONFIG", path).await;
    assert_eq!(refused.exits(1), "");
    refused.fails_with("\"labyard-system\"\nIt takes permission");
}

#[tokio::test]
async fn drift_is_found_while_the_operator_is_down_and_repaired_when_it_is_back() {
    let cluster = Cluster::builder(Node::Simulated).start().await;
    let ns = cluster.namespace().await;
    let vm = ready_vm(&ns, "a", json!({})).await;
    let (before, (_, token)) = (guest(&ns, &vm).await, ns.guest("a").await);
    assert_eq!(ns.labyard(["drift", "-A"]).await.success(), "OK\n");

    cluster.kill("operator").await;
    edit_by_hand(&ns, &vm).await;
    ns.patch("Secret", &vm, json!({"metadata": {"labels": null}, "stringData": {"userdata": "hunter2"}}))
        .await;
    ns.delete("NetworkPolicy", "labyard-guests").await;
    let metadata = json!({"name": "stray", "labels": {"app.kubernetes.io/managed-by": "labyard"}});
    ns.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata})).await;

    let report = ns.labyard(["drift"]).await.exits(2);
    let expected = format!(
        "DRIFT NetworkPolicy/labyard-guests Secret/{vm} Secret/stray Service/{vm} VirtualMachine/{vm}"
    );
    assert_eq!(report.lines().next(), Some(&*expected));
    let data = ns.labyard(["drift", "-A", "-o", "json"]).await.exits(2);
    assert!(
        ["hunter2", "aHVudGVy", &token]
            .iter()
            .all(|secret| !data.contains(secret) && !report.contains(secret))
    );
    assert_eq!(ns.labyard(["drift"]).await.exits(2), report);

    ns.delete("Secret", "stray").await;
    cluster.up().await.success();
    settles(&ns).await;
    assert_eq!((guest(&ns, &vm).await, ns.guest("a").await.1), (before, token));
}
