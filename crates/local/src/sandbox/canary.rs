//! Carries the operator's greetings into a sandbox, as far as its NetworkPolicies allow.
//!
//! The isolation test must hear the canary before its silence counts. A sandbox has no way to the operator,
//! so the node listens on its loopback interface, on the operator's address.

use std::net::SocketAddr;

use anyhow::Result;
use labyard_api::names::{CANARY_PORT, CONTROL_PORT};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::namespaces::Namespaces;
use crate::Cluster;
use crate::node::{Destination, Egress, GuestSpec, accept};

/// Starts the relays of a sandbox that runs. They end when the result is dropped.
pub fn relay(cluster: &Cluster, spec: &GuestSpec, namespaces: &Namespaces) -> Result<JoinSet<()>> {
    let mut relays = JoinSet::new();
    for port in [CANARY_PORT, CONTROL_PORT] {
        let address = SocketAddr::from((cluster.operator_ip(), port));
        relays.spawn(serve(namespaces.listen(address)?, address, spec.egress.clone()));
    }
    Ok(relays)
}

async fn serve(listener: TcpListener, operator: SocketAddr, egress: watch::Receiver<Egress>) {
    loop {
        let mut guest = accept(&listener).await;
        if egress.borrow().allows(Destination::Operator(operator.port())) {
            tokio::spawn(async move {
                tokio::io::copy(&mut TcpStream::connect(operator).await?, &mut guest).await
            });
        }
    }
}
