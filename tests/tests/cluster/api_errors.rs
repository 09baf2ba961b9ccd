//! Errors of the API server that last, such as a full Service range.

use labyard_tests::{Cluster, Faults, Namespace, Node, RelayedOperator, condition, text};
use serde_json::{Value, json};

/// Part of the API server's own message.
const CAUSE: &str = "range is full";

#[tokio::test(flavor = "multi_thread")]
async fn a_lasting_error_shows_in_status_and_the_deadline_applies() {
    let cluster = Cluster::builder(Node::Simulated).config("startDeadline: 20s").start().await;
    let operator = RelayedOperator::take_over(&cluster).await;
    a_session_shows_the_error_and_carries_on_when_it_stops(&operator, cluster.namespace().await).await;
    a_reset_does_not_wait_for_a_vm_that_cannot_be_deleted(&operator, cluster.namespace().await).await;
    the_deadline_applies_and_pools_and_classes_show_the_error(&operator, cluster.namespace().await).await;
}

const SERVICES: &str = "POST /api/v1/namespaces/NS/services";
const VMS: &str = "POST /apis/kubevirt.io/v1/namespaces/NS/virtualmachines";
const SESSIONS: &str = "POST /apis/labyard.dev/v1/namespaces/NS/labsessions";

fn fail(operator: &RelayedOperator, ns: &Namespace, writes: &[&str]) {
    let fail_writes = writes.iter().map(|write| write.replace("NS", &ns.name)).collect();
    operator.set(Faults { fail_writes, ..Faults::default() });
}

async fn shows_the_error(ns: &Namespace, kind: &str, name: &str, condition_type: &str) -> Value {
    let object =
        ns.wait(kind, name, |object| condition(object, condition_type)["reason"] == "ApiError").await;
    let shown = condition(&object, condition_type);
    assert!(shown["status"] != "True" && text(shown, "/message").contains(CAUSE), "{shown}");
    assert_eq!(ns.event(name, "ApiError").await["type"], "Warning");
    object
}

async fn a_session_shows_the_error_and_carries_on_when_it_stops(operator: &RelayedOperator, ns: Namespace) {
    ns.session("running", json!({})).await;
    let service = text(&ns.ready("running").await, "/status/serviceName").to_owned();
    fail(operator, &ns, &[SERVICES]);
    ns.delete("Service", &service).await;
    ns.session("starting", json!({})).await;
    tokio::join!(
        shows_the_error(&ns, "LabSession", "starting", "Ready"),
        shows_the_error(&ns, "LabSession", "running", "InSync"),
    );

    fail(operator, &ns, &[]);
    ns.ready("starting").await;
    ns.wait("LabSession", "running", |session| condition(session, "InSync")["status"] == "True").await;
    assert!(ns.get("Service", &service).await.is_some());
    ns.ready("running").await;
}

async fn the_deadline_applies_and_pools_and_classes_show_the_error(
    operator: &RelayedOperator,
    ns: Namespace,
) {
    ns.resource("Lab", "intro", json!({})).await;
    fail(operator, &ns, &[VMS, SESSIONS]);
    ns.session("a", json!({})).await;
    ns.resource("LabPool", "pool", json!({"size": 1})).await;
    ns.resource("LabClass", "class", json!({"lab": "intro", "members": [{"user": "ada"}]})).await;
    let (failed, ..) = tokio::join!(
        ns.wait("LabSession", "a", |session| session["status"]["phase"] == "Failed"),
        shows_the_error(&ns, "LabPool", "pool", "Ready"),
        shows_the_error(&ns, "LabClass", "class", "Ready"),
    );
    let message = text(condition(&failed, "Ready"), "/message");
    assert!(message.contains("Not ready after") && message.contains(CAUSE), "{message}");
}

async fn a_reset_does_not_wait_for_a_vm_that_cannot_be_deleted(operator: &RelayedOperator, ns: Namespace) {
    ns.session("a", json!({})).await;
    let old = text(&ns.ready("a").await, "/status/vmName").to_owned();
    fail(operator, &ns, &[&format!("{}/{old}", VMS.replace("POST", "DELETE"))]);
    ns.patch("LabSession", "a", json!({"spec": {"resets": 1}})).await;
    shows_the_error(&ns, "LabSession", "a", "InSync").await;
    assert_ne!(ns.ready("a").await["status"]["vmName"], old);

    fail(operator, &ns, &[]);
    ns.gone("VirtualMachine", &old).await;
}
