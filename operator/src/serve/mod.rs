//! The ports that every replica serves, leader or not.

pub mod agents;

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::serve::ListenerExt;
use labyard_api::names;
use prometheus_client::registry::Registry;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::controllers::Leadership;
use crate::metrics::Metrics;

/// Watches that fail for this long are past mending by retries, and a restart may help.
const DEAD_WATCH: Duration = Duration::from_secs(30);

/// What the health port reports on.
pub struct Monitor {
    pub leadership: Leadership,
    pub metrics: Metrics,
    pub registry: Registry,
}

/// Binds every port and serves until `shutdown`, after which the tasks end once their requests have.
pub async fn start(
    address: IpAddr,
    gateway: Router,
    agents: Router,
    monitor: Monitor,
    shutdown: &CancellationToken,
) -> anyhow::Result<JoinSet<()>> {
    let bind = async |address: IpAddr, port: u16| {
        TcpListener::bind((address, port))
            .await
            .with_context(|| format!("cannot listen on {address} port {port}; free it or change --listen"))
    };
    let health = Router::new()
        .route("/healthz", get(health))
        .route("/readyz", get(async || "ok\n"))
        .route("/metrics", get(metrics))
        .with_state(Arc::new(monitor));
    let mut tasks = JoinSet::new();
    for port in [names::CANARY_PORT, names::CONTROL_PORT] {
        tasks.spawn(greet(bind(address, port).await?, shutdown.clone()));
    }
    let gateways = gateway_addresses(address).map(|address| (address, names::GATEWAY_PORT, gateway.clone()));
    // Health comes last, so that an answer there means that the rest are listening.
    for (address, port, router) in
        gateways.chain([(address, names::DOWNLOAD_PORT, agents), (address, names::HEALTH_PORT, health)])
    {
        // Keystrokes must not wait to fill a packet.
        let listener = bind(address, port).await?.tap_io(|stream| drop(stream.set_nodelay(true)));
        let server = axum::serve(listener, router).with_graceful_shutdown(shutdown.clone().cancelled_owned());
        tasks.spawn(async { drop(server.await) });
    }
    Ok(tasks)
}

/// A kubelet's port-forward, which is the CLI's way in, dials localhost inside the pod.
fn gateway_addresses(address: IpAddr) -> impl Iterator<Item = IpAddr> {
    let is_pod_address = !address.is_loopback() && !address.is_unspecified();
    std::iter::once(address).chain(is_pod_address.then_some(Ipv4Addr::LOCALHOST.into()))
}

async fn metrics(State(monitor): State<Arc<Monitor>>) -> Result<impl IntoResponse, StatusCode> {
    monitor.metrics.sample(monitor.leadership.sample());
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &monitor.registry)
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}

async fn health(State(monitor): State<Arc<Monitor>>) -> (StatusCode, String) {
    if monitor.leadership.watches_broken_for() >= DEAD_WATCH {
        return (StatusCode::SERVICE_UNAVAILABLE, "the watches keep failing; see the log\n".into());
    }
    // A restart would not bring a namespace back, and would interrupt the others.
    match monitor.leadership.lost_namespaces().as_slice() {
        [] => (StatusCode::OK, "ok\n".into()),
        lost => (
            StatusCode::OK,
            format!("ok, but these namespaces cannot be read and are left out: {}\n", lost.join(", ")),
        ),
    }
}

/// Greets whoever connects, so that a guest's dial can tell the operator from a proxy that accepts everything.
async fn greet(mut listener: TcpListener, shutdown: CancellationToken) {
    while let Some((mut stream, _)) =
        shutdown.run_until_cancelled(axum::serve::Listener::accept(&mut listener)).await
    {
        stream.write_all(labyard_protocol::CANARY_GREETING).await.ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gateway_of_a_pod_is_also_on_localhost_for_port_forwards() {
        let addresses = |listen: &str| -> Vec<String> {
            gateway_addresses(listen.parse().unwrap()).map(|address| address.to_string()).collect()
        };
        for pod in ["192.0.2.7", "2001:db8::7"] {
            assert_eq!(addresses(pod), [pod, "127.0.0.1"]);
        }
        for listen in ["0.0.0.0", "::", "127.0.0.1", "127.9.0.1"] {
            assert_eq!(addresses(listen), [listen]);
        }
    }
}
