//! A second replica of the gateway, as a process of its own.

use std::net::Ipv4Addr;

use labyard_api::names;
use tokio::process::Child;

use crate::{Cluster, binary, eventually};

/// It has the operator's permissions, and the next address in the cluster's own part of loopback.
pub async fn start_replica(cluster: &Cluster) -> (Child, String) {
    let environment =
        std::fs::read_to_string(format!("/proc/{}/environ", cluster.pid("operator").await.unwrap()));
    let environment = environment.unwrap();
    let kubeconfig = environment.split('\0').find_map(|entry| entry.strip_prefix("KUBECONFIG=")).unwrap();
    let operator = reqwest::Url::parse(&cluster.gateway().await).unwrap();
    let ip = Ipv4Addr::from_bits(operator.host_str().unwrap().parse::<Ipv4Addr>().unwrap().to_bits() + 1);
    let command =
        cluster.command(binary("labyard-operator")).env("KUBECONFIG", kubeconfig).env("RUST_LOG", "warn");
    let command = command.args(["--gateway-only", "--identity=replica", &format!("--listen={ip}")]);
    let replica = command.into_inner().spawn().unwrap();
    let address = format!("{ip}:{}", names::GATEWAY_PORT);
    eventually("the replica to listen", async || tokio::net::TcpStream::connect(&address).await.ok()).await;
    (replica, address)
}
