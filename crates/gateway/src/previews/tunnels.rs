//! HTTP connections to a guest's ports, each through a tunnel of its agent, and the pool that keeps them for the next request.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::http::{Response, StatusCode};
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use labyard_protocol::{Agent, Error};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::notice::Notice;
use crate::limits::previews::{BUFFER_BYTES, IDLE_TUNNELS, IDLE_TUNNELS_IN_ALL};

const IDLE_TIME: Duration = Duration::from_secs(15);

/// Dropping it closes the connection, and fails a body that is still coming.
pub struct Tunnel {
    port: u16,
    sender: http1::SendRequest<Body>,
    _connection: AbortOnDropHandle<hyper::Result<()>>,
}

impl Tunnel {
    pub async fn open(agent: &Agent, port: u16) -> Result<Self, Notice> {
        let stream = agent.connect_to(port).await.map_err(|error| match error {
            Error::Refused { status, .. } => match status {
                StatusCode::NOT_FOUND => Notice::AgentTooOld,
                StatusCode::BAD_GATEWAY | StatusCode::CONFLICT => Notice::PortClosed(port),
                StatusCode::GATEWAY_TIMEOUT => Notice::Silent(port),
                StatusCode::TOO_MANY_REQUESTS => Notice::Busy(None),
                _ => Notice::NotReady,
            },
            _ => Notice::NotReady,
        })?;
        let (sender, connection) = http1::Builder::new()
            .max_buf_size(BUFFER_BYTES)
            // A server that a learner has written may know a header only as browsers spell it.
            .title_case_headers(true)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(|_| Notice::NotHttp(port))?;
        Ok(Self {
            port,
            sender,
            _connection: AbortOnDropHandle::new(tokio::spawn(connection.with_upgrades())),
        })
    }

    pub async fn send(&mut self, request: Request) -> hyper::Result<Response<Incoming>> {
        self.sender.send_request(request).await
    }

    /// Waits for the end of the last exchange, and says whether the connection can take another.
    pub async fn is_reusable(&mut self) -> bool {
        self.sender.ready().await.is_ok()
    }
}

/// Idle tunnels, by the id of their machine's hosts, oldest first.
pub struct Pool {
    idle: Mutex<HashMap<String, Vec<Idle>>>,
    room: Arc<Semaphore>,
}

struct Idle {
    tunnel: Tunnel,
    /// Its receiver is the tunnel's timer. Each of the two ends when the other is dropped.
    timer: oneshot::Sender<Infallible>,
    _room: OwnedSemaphorePermit,
}

impl Default for Pool {
    fn default() -> Self {
        Self { idle: Mutex::default(), room: Arc::new(Semaphore::new(IDLE_TUNNELS_IN_ALL)) }
    }
}

impl Pool {
    pub fn take(&self, id: &str, port: u16) -> Option<Tunnel> {
        self.change(id, |idle| {
            idle.retain(|idle| !idle.tunnel.sender.is_closed());
            let newest = idle.iter().rposition(|idle| idle.tunnel.port == port)?;
            Some(idle.remove(newest).tunnel)
        })
    }

    pub fn keep(self: Arc<Self>, id: String, tunnel: Tunnel) {
        let Ok(_room) = self.room.clone().try_acquire_owned() else { return };
        let (timer, taken) = oneshot::channel();
        self.change(&id, |idle| {
            if idle.len() >= IDLE_TUNNELS {
                idle.remove(0);
            }
            idle.push(Idle { tunnel, timer, _room });
        });
        tokio::spawn(async move {
            let has_expired = timeout(IDLE_TIME, taken).await.is_err();
            if has_expired {
                self.change(&id, |idle| idle.retain(|idle| !idle.timer.is_closed()));
            }
        });
    }

    /// A machine without idle tunnels takes no memory.
    fn change<T>(&self, id: &str, change: impl FnOnce(&mut Vec<Idle>) -> T) -> T {
        let mut all = self.idle.lock();
        let idle = all.entry(id.to_owned()).or_default();
        let outcome = change(idle);
        if idle.is_empty() {
            all.remove(id);
        }
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_agent_without_tunnels_is_too_old() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let agent = Agent::new(listener.local_addr().unwrap(), "token");
        tokio::spawn(axum::serve(listener, axum::Router::new()).into_future());
        assert_eq!(Tunnel::open(&agent, 80).await.err(), Some(Notice::AgentTooOld));
    }
}
