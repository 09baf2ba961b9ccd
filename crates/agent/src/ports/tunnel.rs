//! Tunnels: an HTTP connection that is upgraded to the bytes of a connection to the guest's loopback.
//!
//! Each direction holds one chunk at a time, and gives way after each, so a flood delays the rest of the agent little.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use hyper_util::rt::TokioIo;
use hyper_util::server::conn::auto::upgrade::downcast;
use labyard_protocol::{HEARTBEAT, TUNNEL_PROTOCOL, limits};
use nix::sys::resource::{Resource, getrlimit};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::sync::Semaphore;

use super::sockets::LOOPBACK;
use crate::activity::Activity;

const CHUNK_BYTES: usize = 32 << 10;
/// Left alone, the kernel would grow each buffer of a stalled tunnel to megabytes.
const SOCKET_BUFFER_BYTES: usize = 128 << 10;
/// Long enough for three more tries at a server whose backlog is full, and shorter than the client's patience.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Tunnels {
    own_port: Option<u16>,
    limit: usize,
    slots: Arc<Semaphore>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("ask for a tunnel with `Upgrade: {TUNNEL_PROTOCOL}`")]
    NotAnUpgrade,
    #[error("on this machine port {0} is the agent's; use another")]
    OwnPort(u16),
    #[error("the machine already has {0} open connections to its ports; close one")]
    TooMany(usize),
    #[error("nothing is listening on port {0} of the machine's localhost")]
    Closed(u16),
    #[error(
        "port {0} does not answer; its server is overloaded, or the machine's firewall drops the connection"
    )]
    Silent(u16),
    #[error("cannot connect to port {0}: {1}")]
    Connect(u16, io::Error),
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let status = match self {
            Self::NotAnUpgrade => StatusCode::BAD_REQUEST,
            Self::OwnPort(_) => StatusCode::CONFLICT,
            Self::TooMany(_) => StatusCode::TOO_MANY_REQUESTS,
            Self::Closed(_) | Self::Connect(..) => StatusCode::BAD_GATEWAY,
            Self::Silent(_) => StatusCode::GATEWAY_TIMEOUT,
        };
        (status, self.to_string()).into_response()
    }
}

impl Tunnels {
    pub fn new(own_port: Option<u16>) -> Self {
        // A tunnel takes two descriptors, and half of them all are left for terminals and checks.
        // Raising the limit would raise it for the learner's programs too.
        let descriptors = getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft);
        let limit = limits::TUNNELS.min((descriptors / 4).try_into().unwrap_or(usize::MAX));
        Self { own_port, limit, slots: Arc::new(Semaphore::new(limit)) }
    }

    /// Connects to `port`, and gives the response after which the request's connection is the tunnel.
    pub async fn open(
        &self,
        port: u16,
        request: Request,
        activity: Arc<Activity>,
    ) -> Result<Response, Error> {
        if request.headers().get(header::UPGRADE).is_none_or(|protocol| protocol != TUNNEL_PROTOCOL) {
            return Err(Error::NotAnUpgrade);
        }
        if Some(port) == self.own_port {
            return Err(Error::OwnPort(port));
        }
        let slot = self.slots.clone().try_acquire_owned().map_err(|_| Error::TooMany(self.limit))?;
        let server = tokio::time::timeout(CONNECT_TIMEOUT, connect(port)).await;
        let mut server = server.map_err(|_| Error::Silent(port))??;
        activity.touch();
        tokio::spawn(async move {
            let _slot = slot;
            let Ok(Ok(upgraded)) = hyper::upgrade::on(request).await.map(downcast::<TokioIo<TcpStream>>)
            else {
                return;
            };
            let mut client = upgraded.io.into_inner();
            if relay(&mut client, &upgraded.read_buf, &mut server, &activity).await.is_err() {
                // With an orderly close, the other end would take what it has for the whole.
                let _ = (client.set_zero_linger(), server.set_zero_linger());
            }
        });
        let headers = [(header::CONNECTION, "upgrade"), (header::UPGRADE, TUNNEL_PROTOCOL)];
        Ok((StatusCode::SWITCHING_PROTOCOLS, headers).into_response())
    }
}

async fn connect(port: u16) -> Result<TcpStream, Error> {
    let [ipv4, ipv6] = LOOPBACK.map(|address| SocketAddr::new(address, port));
    let error = match TcpStream::connect(ipv4).await {
        Ok(stream) => return Ok(stream),
        Err(error) => error,
    };
    // The first error is the one to report, since a guest need not have IPv6.
    TcpStream::connect(ipv6).await.map_err(|_| match error.kind() {
        ErrorKind::ConnectionRefused => Error::Closed(port),
        _ => Error::Connect(port, error),
    })
}

/// Ends when both sides have closed, or either has failed. `early` is what the client sent along with its request.
async fn relay(
    client: &mut TcpStream,
    early: &[u8],
    server: &mut TcpStream,
    activity: &Activity,
) -> io::Result<()> {
    for stream in [&*client, &*server] {
        stream.set_nodelay(true)?;
        SockRef::from(stream).set_recv_buffer_size(SOCKET_BUFFER_BYTES)?;
        SockRef::from(stream).set_send_buffer_size(SOCKET_BUFFER_BYTES)?;
    }
    // A client that has gone looks like one that has closed only its sending half, until a probe fails.
    let keepalive = TcpKeepalive::new().with_time(HEARTBEAT).with_interval(HEARTBEAT);
    SockRef::from(&*client).set_tcp_keepalive(&keepalive)?;

    server.write_all(early).await?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    // What a server sends of its own accord is no sign that anybody is there.
    let inward = copy(&from_client, to_server, || activity.touch());
    let outward = copy(&from_server, to_client, || {});
    tokio::select! {
        copied = futures::future::try_join(inward, outward) => copied.map(drop),
        _ = from_client.ready(Interest::ERROR) => Err(ErrorKind::ConnectionReset.into()),
    }
}

/// Fails only if reading does. A peer that takes no more may still have sent something that is to be passed on.
async fn copy(from: &ReadHalf<'_>, mut to: WriteHalf<'_>, on_data: impl Fn()) -> io::Result<()> {
    loop {
        from.readable().await?;
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        match from.try_read_buf(&mut chunk) {
            Ok(0) => return to.shutdown().await.or(Ok(())),
            Ok(_) => on_data(),
            Err(error) if error.kind() == ErrorKind::WouldBlock => continue,
            Err(error) => return Err(error),
        }
        if to.write_all(&chunk).await.is_err() {
            return Ok(());
        }
        tokio::task::yield_now().await;
    }
}
