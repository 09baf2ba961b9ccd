//! A Kubernetes cluster on two real guests, from an image that has just been baked and with no mirror in reach.

use std::fs;
use std::time::Duration;

use labyard_tests::{Cluster, Namespace, Node, eventually_within, text};
use serde_json::{Value, json};

use crate::baked::NO_MIRRORS;
use crate::step;

const LAB: &str = "
apiVersion: labyard.dev/v1
kind: Lab
metadata: {name: cluster}
spec:
  title: A cluster
  machine: {tools: [kubernetes], images: ['busybox:1.36']}
  machines: [{name: controlplane}, {name: node01}]
  steps: [{id: look, title: Look, task: Look around.}]";

/// The server's page is on a volume, and names the node that it runs on.
const PODS: &str = r#"
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: pages}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
  - apiVersion: v1
    kind: Pod
    metadata: {name: server, labels: {app: web}}
    spec:
      nodeSelector: {kubernetes.io/hostname: node01}
      securityContext: {runAsUser: 1000}
      volumes: [{name: pages, persistentVolumeClaim: {claimName: pages}}]
      containers:
        - name: server
          image: busybox:1.36
          command: [sh, -c, "echo $NODE >/pages/index.html && exec httpd -f -p 8000 -h /pages"]
          env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
          volumeMounts: [{name: pages, mountPath: /pages}]
  - apiVersion: v1
    kind: Service
    metadata: {name: web}
    spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8000}]}
  - apiVersion: v1
    kind: Pod
    metadata: {name: client}
    spec:
      nodeSelector: {kubernetes.io/hostname: controlplane}
      containers: [{name: client, image: "busybox:1.36", command: [sleep, "100000"]}]
"#;

#[tokio::test]
async fn a_pod_reaches_one_on_the_other_node_through_a_service_also_after_that_node_is_replaced() {
    let config = format!("{NO_MIRRORS}\ntimeScale: 20\nstartDeadline: 1h");
    let cluster = Cluster::builder(Node::Vm).config(&config).build();
    let folder = tempfile::tempdir().unwrap();
    let (lab, image) = (folder.path().join("cluster.yaml"), folder.path().join("image"));
    fs::write(&lab, LAB).unwrap();
    let bake = cluster.labyard(["image", "build", "--offline", "--layout"]).args([&image]);
    step("bake", bake.args([&lab]).into_future()).await.success();
    cluster.up_command().args(["--image"]).args([&image]).await.success();

    let ns = cluster.namespace().await;
    ns.apply(LAB).await;
    ns.session("a", json!({"lab": "cluster"})).await;
    let session = step("boot", ready(&ns)).await;
    let inventory = &session["status"]["inventory"];
    assert_eq!(inventory["tools"]["kubernetes"], "1.34.3");
    assert!(inventory["substitutes"].to_string().contains("conda-forge's Kubernetes"), "{inventory:#}");
    assert_eq!(nodes(&ns).await, "controlplane=True node01=True ");

    ns.labyard(["exec", "a", "--", "bash", "-c", r#"k apply -f - <<<"$0""#, PODS]).await.success();
    step("pods", the_client_reaches_the_server(&ns)).await;

    ns.delete("VirtualMachineInstance", text(&session, "/status/machines/1/vmName")).await;
    ns.wait("LabSession", "a", |session| session["status"]["machines"][1]["guestsLost"] == 1).await;
    step("a new worker", ready(&ns)).await;
    assert_eq!(nodes(&ns).await, "controlplane=True node01=True ");
    step("pods again", the_client_reaches_the_server(&ns)).await;
}

/// Emulated on a busy host, kubeadm takes longer than any other test waits for a boot.
async fn ready(ns: &Namespace) -> Value {
    eventually_within(Duration::from_secs(3600), "the cluster", async || {
        let phase = ns.get("LabSession", "a").await?["status"]["phase"].take();
        (phase == "Ready" || phase == "Failed").then_some(())
    })
    .await;
    ns.ready("a").await
}

async fn nodes(ns: &Namespace) -> String {
    let each =
        r#"jsonpath={range .items[*]}{.metadata.name}={.status.conditions[?(@.type=="Ready")].status} {end}"#;
    ns.labyard(["exec", "a", "--", "kubectl", "get", "nodes", "--output", each]).await.success()
}

async fn the_client_reaches_the_server(ns: &Namespace) {
    let get = "kubectl exec client -- wget -q -O - -T 20 http://web.default.svc.cluster.local";
    let page = eventually_within(Duration::from_secs(900), "the server's page", async || {
        Some(ns.labyard(["exec", "a", "--", "sh", "-c", get]).await).filter(|output| output.code == 0)
    });
    assert_eq!(page.await.stdout, "node01\n");
}
