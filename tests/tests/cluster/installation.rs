//! An installation that loses a part of itself: one of the namespaces that it is confined to, its key or a port.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::process::Stdio;
use std::time::{Duration, Instant};

use futures::FutureExt;
use labyard_api::names::{CONTROL_PORT, GATEWAY_PORT, HEALTH_PORT, SYSTEM_NAMESPACE};
use labyard_tests::{Cluster, Namespace, Node, RelayedOperator, concurrently, eventually, text};
use reqwest::Method;
use serde_json::{Value, json};

/// Longer than watches may fail before the health check does.
const PAST_DEAD_WATCH: Duration = Duration::from_secs(35);
const KEY: &str = "labyard-key";

#[tokio::test(flavor = "multi_thread")]
async fn an_installation_carries_on_without_a_namespace_or_its_key() {
    let cluster = Cluster::builder(Node::Simulated).config("namespaces: [kept, lost]").start().await;
    let (kept, lost) = (add_namespace(&cluster, "kept").await, add_namespace(&cluster, "lost").await);
    cluster.kubectl(["delete", "clusterrolebinding", "labyard-operator"]).await.success();
    // `local up` would give the operator its cluster-wide role back.
    let mut operator = RelayedOperator::take_over(&cluster).await;
    let leader =
        Replica::at(*cluster.gateway().await["http://".len()..].parse::<SocketAddrV4>().unwrap().ip());
    lost.session("a", json!({})).await;
    lost.ready("a").await;

    let namespace = async {
        cluster.kubectl(["delete", "namespace", "lost"]).await.success();
        // A watch is authorized only when it starts.
        operator.cut();
        stays_healthy_and_names_the_lost_namespace(&kept, &leader).await;
    };
    concurrently([namespace.boxed_local(), replicas_agree_on_a_new_key(&kept, &leader).boxed_local()]).await;

    operator.kill().await;
    operator.start();
    kept.session("after-restart", json!({})).await;
    kept.ready("after-restart").await;
    assert!(leader.health().await.unwrap().1.contains("lost"));

    let back = add_namespace(&cluster, "lost").await;
    back.session("b", json!({})).await;
    back.ready("b").await;
    eventually("health to clear", async || leader.health().await.filter(|(_, body)| !body.contains("lost")))
        .await;
    assert_eq!(diagnosis(&kept, "namespaces").await.0, "Ok");

    a_replica_does_not_start_without_the_control_port(&cluster).await;
}

async fn a_replica_does_not_start_without_the_control_port(cluster: &Cluster) {
    let system = cluster.namespace_named(SYSTEM_NAMESPACE).await;
    let mut ports = system.get("Service", "labyard").await.unwrap()["spec"]["ports"].take();
    ports.as_array_mut().unwrap().retain(|port| port["port"] != CONTROL_PORT);
    system.patch("Service", "labyard", json!({"spec": {"ports": ports}})).await;
    let replica = cluster.command("labyard-operator").args(["--listen=127.0.0.1", "--identity=third"]);
    replica.await.fails_with("to have the port 7474");
}

/// Makes a namespace with the role binding that the chart gives it in a confined installation.
async fn add_namespace(cluster: &Cluster, name: &str) -> Namespace {
    cluster.kubectl(["create", "namespace", name]).await.success();
    let ns = cluster.namespace_named(name).await;
    let account = format!("--serviceaccount={SYSTEM_NAMESPACE}:labyard");
    ns.kubectl(["create", "rolebinding", "labyard-sessions", "--clusterrole=labyard-operator", &account])
        .await
        .success();
    ns
}

/// The result and the message of one of `doctor`'s checks.
async fn diagnosis(ns: &Namespace, name: &str) -> (String, String) {
    let output = ns.labyard(["doctor", "-o", "json"]).await;
    let report: Value = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let check = report["checks"].as_array().unwrap().iter().find(|check| check["name"] == name);
    check.map(|check| (text(check, "/result").into(), text(check, "/message").into())).unwrap_or_default()
}

async fn stays_healthy_and_names_the_lost_namespace(kept: &Namespace, leader: &Replica) {
    let lost_at = Instant::now();
    while lost_at.elapsed() < PAST_DEAD_WATCH {
        let (status, body) = leader.health().await.unwrap();
        assert_eq!(status, 200, "{body}");
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    eventually("health to name it", async || leader.health().await.filter(|(_, body)| body.contains("lost")))
        .await;
    kept.session("meanwhile", json!({})).await;
    kept.ready("meanwhile").await;
    let (result, message) = diagnosis(kept, "namespaces").await;
    assert!(
        result == "Failed" && message.contains("lost") && !message.contains("kept"),
        "{result}: {message}"
    );
}

async fn replicas_agree_on_a_new_key(ns: &Namespace, first: &Replica) {
    let step = json!({"id": "one", "title": "One", "task": "Do it.", "check": "true"});
    ns.resource("Lab", "intro", json!({"steps": [step]})).await;
    ns.session("ada", json!({"lab": "intro"})).await;
    let guest = ns.ready("ada").await["status"]["readyGuest"].clone();
    let backend = ns.token("labyard-backend").await;
    let link_from = async |replica: &Replica| {
        text(&replica.call(Method::POST, "/link", &backend).await.1, "/token").to_owned()
    };
    let answers = async |replica: &Replica, link: &str| replica.call(Method::GET, "", link).await.0;
    let old_link = link_from(first).await;
    let intact = diagnosis(ns, "key").await;

    let system = ns.cluster.namespace_named(SYSTEM_NAMESPACE).await;
    system.delete("Secret", KEY).await;
    let missing = diagnosis(ns, "key").await;
    assert_eq!(answers(first, &old_link).await, 200);

    // The next address is in the cluster's own range too.
    let second = Replica::at(Ipv4Addr::from_bits(first.address.to_bits() + 1));
    let args = [&format!("--listen={}", second.address), "--identity=second"];
    let mut process =
        ns.cluster.command("labyard-operator").args(args).into_inner().stderr(Stdio::null()).spawn().unwrap();
    eventually("the second replica", async || second.health().await).await;
    let new_link = link_from(&second).await;
    eventually("the first replica to take up the key", async || {
        (answers(first, &new_link).await == 200).then_some(())
    })
    .await;
    assert_eq!(answers(&second, &link_from(first).await).await, 200);
    for replica in [first, &second] {
        assert_eq!(answers(replica, &old_link).await, 401);
        assert_eq!(replica.call(Method::POST, "/steps/one/check", &new_link).await.1["passed"], true);
    }
    process.kill().await.unwrap();

    let key = system.get("Secret", KEY).await.unwrap();
    let replaced_on = &text(&key, "/metadata/annotations/labyard.dev~1replaced-at")[.."2000-01-01".len()];
    assert_eq!(intact.0, "Ok");
    for ((result, message), expected) in [(missing, "missing"), (diagnosis(ns, "key").await, replaced_on)] {
        assert!(result == "Warning" && message.contains(expected), "{result}: {message}");
    }
    ns.labyard(["check", "ada", "1"]).await.success();
    assert_eq!(ns.ready("ada").await["status"]["readyGuest"], guest);
}

struct Replica {
    address: Ipv4Addr,
    http: reqwest::Client,
}

impl Replica {
    fn at(address: Ipv4Addr) -> Self {
        Self { address, http: reqwest::Client::builder().no_proxy().build().unwrap() }
    }

    /// The status and the body of `/healthz`, once it listens.
    async fn health(&self) -> Option<(u16, String)> {
        let reply =
            self.http.get(format!("http://{}:{HEALTH_PORT}/healthz", self.address)).send().await.ok()?;
        Some((reply.status().as_u16(), reply.text().await.ok()?))
    }

    /// Calls the gateway about the session `ada`.
    async fn call(&self, method: Method, path: &str, token: &str) -> (u16, Value) {
        let url = format!("http://{}:{GATEWAY_PORT}/v1/namespaces/kept/sessions/ada{path}", self.address);
        let reply = self.http.request(method, url).bearer_auth(token).send().await.unwrap();
        (reply.status().as_u16(), reply.json().await.unwrap())
    }
}
