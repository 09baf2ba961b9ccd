//! What the sandbox node does for a session of several machines, beyond the journey's step `machines`.

use std::os::unix::fs::PermissionsExt;

use labyard_tests::{Cluster, Command, Node, Pair, condition, eventually, text};
use serde_json::json;

#[tokio::test]
async fn the_private_network_outlives_the_node_and_a_host_without_one_asks_for_real_guests() {
    let cluster = Cluster::builder(Node::Sandbox).start().await;
    let ns = cluster.namespace().await;
    let labyard = || ns.labyard([""; 0]);
    let pair = Pair::new(&labyard);
    ns.apply(Pair::lab(&json!({}))).await;
    ns.session(Pair::NAME, json!({"lab": Pair::NAME})).await;
    ns.ready(Pair::NAME).await;

    // A bubblewrap that cannot give a sandbox the device. `local up` notices, and restarts the node.
    let real = Command::new("sh").args(["-c", "command -v bwrap"]).await.success();
    let folder = tempfile::tempdir().unwrap();
    let wrapper = folder.path().join("bwrap");
    let script = "#!/bin/sh\ncase $* in */dev/net/tun*) echo 'no such device' >&2; exit 1 ;; esac\n";
    crate::write(&wrapper, &format!("{script}exec {} \"$@\"\n", real.trim()));
    std::fs::set_permissions(&wrapper, std::fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", folder.path().display(), std::env::var("PATH").unwrap());
    cluster.up_command().env("PATH", path).await.success();

    let across = || ns.labyard(["exec", Pair::NAME, "--", "labyard-on", "web", "true"]);
    eventually("both guests to be adopted", async || (across().await.code == 0).then_some(())).await;
    pair.they_reach_each_other().await;

    ns.session("second", json!({"lab": Pair::NAME})).await;
    let refused =
        ns.wait("LabSession", "second", |it| condition(it, "Ready")["reason"] == "VMIRefused").await;
    let message = text(condition(&refused, "Ready"), "/message");
    assert!(message.contains("--node vm") && message.contains("no such device"), "{message}");
}
