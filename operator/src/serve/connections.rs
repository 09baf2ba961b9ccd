//! Serves HTTP on one port, with bounded time and memory for clients that have not said who they are.
//!
//! When room is short, the connection that has waited longest for a request is closed. Refusing the newcomer would let
//! idle connections lock everybody out.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::serve::Listener;
use http_body_util::BodyExt;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{oneshot, watch};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::ServiceExt;

/// Connections that were closed at a limit, by port and limit.
pub type Closed = Family<[(&'static str, String); 2], Counter>;

#[derive(Clone, Copy)]
pub struct Limits {
    /// Open connections. One that has become a WebSocket counts against its session instead.
    pub connections: usize,
    /// Connections that have no request being answered.
    pub waiting: usize,
    pub header_bytes: usize,
    /// How long a new connection has to send a whole header.
    pub first_request: Duration,
    /// How long a connection then has to read the end of each reply and send the next header.
    pub next_request: Duration,
}

/// Serves until `shutdown`, and returns once the requests that had begun by then are answered.
pub async fn serve(
    mut listener: TcpListener,
    router: Router,
    limits: Limits,
    closed: Closed,
    shutdown: CancellationToken,
) {
    let number = listener.local_addr().map_or(0, |address| address.port());
    let port = Arc::new(Port { number, router, limits, closed, shutdown, waiting: Mutex::default() });
    let connections = TaskTracker::new();
    while let Some((stream, _)) = port.shutdown.run_until_cancelled(Listener::accept(&mut listener)).await {
        if connections.len() < limits.connections || port.waiting.lock().places.pop_first().is_some() {
            connections.spawn(port.clone().converse(stream));
            // Lets it read a request that has come already, so that a rush of clients is not taken for idle ones.
            tokio::task::yield_now().await;
        } else {
            port.count("connections");
        }
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}

struct Port {
    number: u16,
    router: Router,
    limits: Limits,
    closed: Closed,
    shutdown: CancellationToken,
    waiting: Mutex<Waiting>,
}

/// The connections that wait for a request, oldest first. Removing one's sender closes it.
#[derive(Default)]
struct Waiting {
    places: BTreeMap<u64, oneshot::Sender<Infallible>>,
    next_ticket: u64,
}

/// A connection's place among the [`Waiting`], which it gives up by dropping this.
struct Place<'a>(&'a Mutex<Waiting>, u64);

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.lock().places.remove(&self.1);
    }
}

/// Counts as one request of its connection until it is dropped.
struct Answering(watch::Sender<u32>);

impl Answering {
    fn begin(requests: &watch::Sender<u32>) -> Self {
        requests.send_modify(|count| *count += 1);
        Self(requests.clone())
    }
}

impl Drop for Answering {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

impl Port {
    fn count(&self, limit: &str) {
        self.closed.get_or_create(&[("port", self.number.to_string()), ("limit", limit.to_owned())]).inc();
    }

    async fn converse(self: Arc<Self>, stream: TcpStream) {
        // Keystrokes must not wait to fill a packet.
        stream.set_nodelay(true).ok();
        let (requests, activity) = watch::channel(0);
        let service = service_fn(|request| {
            let (answering, reply) = (Answering::begin(&requests), self.router.clone().oneshot(request));
            async move {
                let until_sent = move |error| {
                    let _held_to_the_end = &answering;
                    error
                };
                Ok::<_, Infallible>(reply.await?.map(|body| Body::new(body.map_err(until_sent))))
            }
        });
        let mut http = http1::Builder::new();
        let connection =
            http.max_buf_size(self.limits.header_bytes).serve_connection(TokioIo::new(stream), service);
        let mut connection = pin!(connection.with_upgrades());
        let served = async {
            if let Some(outcome) = self.shutdown.run_until_cancelled(connection.as_mut()).await {
                return outcome;
            }
            connection.as_mut().graceful_shutdown();
            connection.await
        };
        tokio::select! {
            biased;
            outcome = served => if outcome.is_err_and(|error| error.is_parse_too_large()) {
                self.count("header_size");
            },
            () = self.outstayed(activity) => {}
        }
    }

    /// Returns when a connection has waited too long for a request, or has to make room.
    async fn outstayed(&self, mut requests: watch::Receiver<u32>) {
        let mut is_new = true;
        loop {
            is_new &= !requests.has_changed().unwrap_or(false);
            drop(requests.wait_for(|count| *count == 0).await);
            let (place, displaced) = self.join_waiting();
            let patience = if is_new { self.limits.first_request } else { self.limits.next_request };
            let limit = tokio::select! {
                biased;
                _ = requests.changed() => None,
                _ = displaced => Some("waiting"),
                () = sleep(patience) => Some("header_timeout"),
            };
            drop(place);
            match limit {
                None => is_new = false,
                Some(limit) if is_new => return self.count(limit),
                // Closing a connection that has been served refuses nothing.
                Some(_) => return,
            }
        }
    }

    fn join_waiting(&self) -> (Place<'_>, oneshot::Receiver<Infallible>) {
        let Waiting { places, next_ticket } = &mut *self.waiting.lock();
        if places.len() >= self.limits.waiting {
            places.pop_first();
        }
        let (sender, displaced) = oneshot::channel();
        *next_ticket += 1;
        places.insert(*next_ticket, sender);
        (Place(&self.waiting, *next_ticket), displaced)
    }
}

#[cfg(test)]
mod tests;
