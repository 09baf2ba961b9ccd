//! Carries the operator's greetings into a sandbox, as far as its NetworkPolicies allow.
//!
//! The isolation test must hear the canary before its silence counts. A sandbox has no way to the operator,
//! so the node listens on its loopback interface, on the operator's address.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use labyard_api::names::{CANARY_PORT, CONTROL_PORT};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::namespaces::Namespaces;
use crate::Cluster;
use crate::node::{Destination, Egress, GuestSpec};

/// Starts the relays of a sandbox that runs. They end when the result is dropped.
pub fn relay(cluster: &Cluster, spec: &GuestSpec, namespaces: &Namespaces) -> Result<JoinSet<()>> {
    let mut relays = JoinSet::new();
    for port in [CANARY_PORT, CONTROL_PORT] {
        let address = SocketAddr::from((cluster.operator_ip(), port));
        let socket = namespaces.socket()?;
        socket.set_reuseaddr(true)?;
        socket.bind(address).with_context(|| format!("cannot listen on {address} in the sandbox"))?;
        relays.spawn(serve(socket.listen(16)?, address, spec.egress.clone()));
    }
    Ok(relays)
}

async fn serve(listener: TcpListener, operator: SocketAddr, egress: watch::Receiver<Egress>) {
    loop {
        let Ok((mut guest, _)) = listener.accept().await else {
            // Out of file descriptors, most likely.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        if egress.borrow().allows(Destination::Operator(operator.port())) {
            tokio::spawn(async move {
                tokio::io::copy(&mut TcpStream::connect(operator).await?, &mut guest).await
            });
        }
    }
}
