//! What can reach the guest, and what it can reach.

use std::net::SocketAddr;

use labyard_protocol::Agent;
use labyard_tests::{Namespace, eventually};
use serde_json::json;

use crate::{SESSION, bash};

pub async fn the_token_is_required_and_never_logged(ns: &Namespace) {
    let (address, token) = ns.guest(SESSION).await;
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    for (path, status) in [("readyz", 200), ("v1/state", 401)] {
        assert_eq!(client.get(format!("http://{address}/{path}")).send().await.unwrap().status(), status);
    }
    assert!(Agent::new(address, "another").state().await.is_err());
    assert!(Agent::new(address, &token).state().await.unwrap().is_provisioned());

    let logs = bash(ns, "journalctl; cat /var/log/cloud-init*.log /run/labyard/stages/*.log").await.success();
    assert!(logs.contains("/etc/labyard/token") && !logs.contains(&token));
    let find = ns.cluster.command("find").args([ns.cluster.home()]);
    let console = find.args(["-name", "console.log", "-exec", "cat", "{}", "+"]).await.success();
    assert!(console.contains("Cloud-init") && !console.contains(&token));
}

pub async fn only_the_agent_listens(ns: &Namespace) {
    let sockets =
        bash(ns, "test -x /usr/sbin/sshd; ss --no-header --listening --numeric --tcp --udp").await.success();
    let local = sockets.lines().map(|line| line.split_whitespace().nth(4).unwrap());
    // Port 68 is the DHCP client's.
    let open: Vec<_> = local.filter(|at| !at.starts_with("127.") && !at.ends_with(":68")).collect();
    assert_eq!(open, [""; 0], "{sockets}");
    let outside =
        "nsenter --net=/dev/.labyard-net ss --no-header --listening --numeric --tcp --udp | awk '{print $5}'";
    assert_eq!(bash(ns, outside).await.success(), "0.0.0.0:8080\n");
    // Without it, systemd-resolved sends no name that ends in .local to the cluster's resolver.
    bash(ns, "grep -x DOMAINS=cluster.local /run/systemd/netif/state").await.success();
}

pub async fn egress_follows_the_policies(ns: &Namespace) {
    let url = bash(ns, "grep -o -m 1 'http://.*/debian' /etc/labyard/machine.sh").await.success();
    let mirror: SocketAddr = url.split('/').nth(2).unwrap().parse().unwrap();
    let fetch =
        format!("curl --silent --fail --connect-timeout 3 http://{mirror}/debian/dists/trixie/InRelease");
    let refused = 7;
    bash(ns, &fetch).await.exits(refused);

    let rule = json!({"to": [{"ipBlock": {"cidr": format!("{}/32", mirror.ip())}}], "ports": [{"port": mirror.port()}]});
    ns.apply(json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "mirror"},
        "spec": {"podSelector": {}, "policyTypes": ["Egress"], "egress": [rule]},
    }))
    .await;
    eventually("the mirror to open", async || (bash(ns, &fetch).await.code == 0).then_some(())).await;
    ns.delete("NetworkPolicy", "mirror").await;
    eventually("the mirror to close", async || (bash(ns, &fetch).await.code == refused).then_some(())).await;
}
