//! The ports that every replica serves, leader or not.

pub mod agents;
mod connections;

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use labyard_api::names;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use prometheus_client::registry::Registry;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::connections::{Closed, Limits};
use crate::controllers::Leadership;
use crate::metrics::Metrics;

/// Watches that fail for this long are past mending by retries, and a restart may help.
const DEAD_WATCH: Duration = Duration::from_secs(30);

/// Left alone, the kernel would grow each buffer of a stalled connection to megabytes, and count them as the pod's memory.
const SOCKET_BUFFER_BYTES: u32 = 128 << 10;

/// Each of a class's 3,000 pages keeps a stream open, and makes other requests beside it.
const GATEWAY: Limits = Limits {
    connections: 16_000,
    waiting: 2048,
    header_bytes: 32 << 10,
    first_request: Duration::from_secs(10),
    // Longer than proxies keep an idle connection, so that none sends a request on one that is being closed.
    next_request: Duration::from_secs(620),
    stalled_reply: Duration::from_secs(120),
};
/// A whole class may download the agent at once.
const DOWNLOADS: Limits = Limits { connections: 4096, waiting: 1024, header_bytes: 8 << 10, ..GATEWAY };
const HEALTH: Limits = Limits { connections: 256, waiting: 128, ..GATEWAY };

/// What the health port reports on.
pub struct Monitor {
    pub leadership: Leadership,
    pub metrics: Metrics,
    pub registry: Registry,
}

/// Binds the ports and serves until `shutdown`, after which the tasks end once their requests have.
///
/// Without `agents` the ports that guests dial are left out.
pub fn start(
    address: IpAddr,
    localhost_port: Option<u16>,
    gateway: Router,
    agents: Option<Router>,
    mut monitor: Monitor,
    shutdown: &CancellationToken,
) -> anyhow::Result<JoinSet<()>> {
    // Container runtimes start a process with room for 1,024 files, and each open page needs three.
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most).context("cannot raise the limit on open files")?;
    let bind = |address: IpAddr, port: u16| {
        listen(SocketAddr::new(address, port))
            .with_context(|| format!("cannot listen on {address} port {port}; free it or change --listen"))
    };
    let closed = Closed::default();
    monitor.registry.register(
        "connections_closed",
        "Connections that were closed at a limit",
        closed.clone(),
    );
    let health = Router::new()
        .route("/healthz", get(health))
        .route("/readyz", get(async || "ok\n"))
        .route("/metrics", get(metrics))
        .with_state(Arc::new(monitor));
    let mut tasks = JoinSet::new();
    for listener in localhost_port.map(listen_on_localhost).transpose()?.into_iter().flatten() {
        tasks.spawn(connections::serve(listener, gateway.clone(), GATEWAY, closed.clone(), shutdown.clone()));
    }
    let mut ports: Vec<_> = gateway_addresses(address)
        .map(|address| (address, names::GATEWAY_PORT, gateway.clone(), GATEWAY))
        .collect();
    if let Some(agents) = agents {
        for port in [names::CANARY_PORT, names::CONTROL_PORT] {
            tasks.spawn(greet(bind(address, port)?, shutdown.clone()));
        }
        ports.push((address, names::DOWNLOAD_PORT, agents, DOWNLOADS));
    }
    // Health comes last, so that an answer there means that the rest are listening.
    ports.push((address, names::HEALTH_PORT, health, HEALTH));
    for (address, port, router, limits) in ports {
        tasks.spawn(connections::serve(
            bind(address, port)?,
            router,
            limits,
            closed.clone(),
            shutdown.clone(),
        ));
    }
    Ok(tasks)
}

/// With a backlog for a class that arrives at once. A client that finds it full tries again only after a second.
fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    socket.set_reuseaddr(true)?;
    // Each connection inherits these.
    socket.set_send_buffer_size(SOCKET_BUFFER_BYTES)?;
    socket.set_recv_buffer_size(SOCKET_BUFFER_BYTES)?;
    socket.bind(address)?;
    socket.listen(4096)
}

/// Browsers try both of localhost's addresses, so neither may be left to another program.
fn listen_on_localhost(port: u16) -> anyhow::Result<Vec<TcpListener>> {
    let listeners = match listen((Ipv6Addr::LOCALHOST, port).into()) {
        // This machine has no IPv6.
        Err(error) if error.kind() != ErrorKind::AddrInUse => vec![],
        listener => vec![listener],
    };
    let listeners = listeners.into_iter().chain([listen((Ipv4Addr::LOCALHOST, port).into())]);
    listeners.collect::<Result<_, _>>().with_context(|| {
        format!("cannot listen on localhost port {port}; free it or change --localhost-port")
    })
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
