//! Errors of the API server that last, such as a full Service range. `failures::on_a_strict_cluster` runs these.

use labyard_tests::{Namespace, condition, eventually, text};
use serde_json::{Value, json};
use tokio::net::TcpSocket;

/// Part of the API server's own message.
const WEBHOOK: &str = "down.labyard.test";

/// An admission webhook that is down, which makes the API server answer 500 in one namespace.
struct BrokenWebhook<'a> {
    ns: &'a Namespace,
    /// Holds the webhook's port, and accepts nothing.
    _socket: TcpSocket,
}

impl<'a> BrokenWebhook<'a> {
    async fn refusing(ns: &'a Namespace, resources: &[&str]) -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let resources = [resources, &["configmaps"]].concat();
        let configuration = json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": ns.name},
            "webhooks": [{
                "name": WEBHOOK, "admissionReviewVersions": ["v1"], "sideEffects": "None",
                "clientConfig": {"url": format!("https://{}", socket.local_addr().unwrap())},
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name}},
                "rules": [{"operations": ["CREATE"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": resources}],
            }],
        });
        ns.kubectl(["create", "-f", "-"]).stdin(configuration.to_string()).await.success();
        let trial = async || ns.kubectl(["create", "configmap", "trial", "--dry-run=server"]).await;
        eventually("the webhook to be called", async || trial().await.stderr.contains(WEBHOOK).then_some(()))
            .await;
        Self { ns, _socket: socket }
    }

    async fn remove(self) {
        self.ns.kubectl(["delete", "validatingwebhookconfiguration", &self.ns.name]).await.success();
    }
}

async fn shows_the_error(ns: &Namespace, kind: &str, name: &str, condition_type: &str) -> Value {
    let object =
        ns.wait(kind, name, |object| condition(object, condition_type)["reason"] == "ApiError").await;
    let shown = condition(&object, condition_type);
    assert!(shown["status"] != "True" && text(shown, "/message").contains(WEBHOOK), "{shown}");
    assert_eq!(ns.event(name, "ApiError").await["type"], "Warning");
    object
}

pub async fn a_session_shows_the_error_and_carries_on_when_it_stops(ns: Namespace) {
    ns.session("running", json!({})).await;
    let service = text(&ns.ready("running").await, "/status/serviceName").to_owned();
    let webhook = BrokenWebhook::refusing(&ns, &["services"]).await;
    ns.delete("Service", &service).await;
    ns.session("starting", json!({})).await;
    tokio::join!(
        shows_the_error(&ns, "LabSession", "starting", "Ready"),
        shows_the_error(&ns, "LabSession", "running", "InSync"),
    );

    webhook.remove().await;
    ns.ready("starting").await;
    ns.wait("LabSession", "running", |session| condition(session, "InSync")["status"] == "True").await;
    assert!(ns.get("Service", &service).await.is_some());
    ns.ready("running").await;
}

pub async fn the_deadline_applies_and_pools_and_classes_show_the_error(ns: Namespace) {
    let history = ns.history("LabSession").await;
    ns.resource("Lab", "intro", json!({})).await;
    // The session must exist before sessions are refused, and it waits for its Lab until then.
    ns.session("a", json!({"lab": "later"})).await;
    let _webhook = BrokenWebhook::refusing(&ns, &["virtualmachines", "labsessions"]).await;
    ns.resource("Lab", "later", json!({})).await;
    ns.resource("LabPool", "pool", json!({"size": 1})).await;
    ns.resource("LabClass", "class", json!({"lab": "intro", "members": [{"user": "ada"}]})).await;
    let (failed, ..) = tokio::join!(
        history.first("a", |session| session["status"]["phase"] == "Failed"),
        shows_the_error(&ns, "LabPool", "pool", "Ready"),
        shows_the_error(&ns, "LabClass", "class", "Ready"),
    );
    let message = text(condition(&failed, "Ready"), "/message");
    assert!(message.contains("Not ready after") && message.contains(WEBHOOK), "{message}");
    ns.delete("LabPool", "pool").await;
    ns.delete("LabClass", "class").await;
}
