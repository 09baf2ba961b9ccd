//! Serves HTTP on one port, with bounded time and memory for clients that have not said who they are.
//!
//! When room is short, the connection that has waited longest for a request is closed. Refusing the newcomer would let
//! idle connections lock everybody out.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes, HttpBody};
use axum::serve::Listener;
use futures::{StreamExt, TryStreamExt, stream};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::ServiceExt;

const PIECE_BYTES: usize = 32 << 10;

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
    /// How long a connection then has to send each further header.
    pub next_request: Duration,
    /// How long a client may leave a reply unread.
    pub stalled_reply: Duration,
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
    // A rate needs an earlier sample.
    for limit in ["connections", "waiting", "header_timeout", "header_size", "stalled_reply"] {
        port.counter(limit);
    }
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

/// What a connection is doing.
#[derive(Default)]
struct Activity {
    requests: u32,
    /// When the client was given the part of a reply that it has yet to make room after.
    unread_since: Option<Instant>,
}

/// Counts as one request of its connection until it is dropped.
struct Answering(watch::Sender<Activity>);

impl Answering {
    fn begin(activity: &watch::Sender<Activity>) -> Self {
        activity.send_modify(|activity| activity.requests += 1);
        Self(activity.clone())
    }

    /// Lasts for as long as the body is being sent. hyper takes a body of one piece at once however slow the client
    /// is, so it is given small ones, and asks for each only when there is room.
    fn until_sent(self, body: Body) -> Body {
        if body.is_end_stream() {
            return body;
        }
        let split = |mut bytes: Bytes| {
            let piece = move || (!bytes.is_empty()).then(|| Ok(bytes.split_to(bytes.len().min(PIECE_BYTES))));
            stream::iter(std::iter::from_fn(piece))
        };
        let mut pieces = body.into_data_stream().map_ok(split).try_flatten();
        Body::from_stream(stream::poll_fn(move |context| {
            let piece: Poll<Option<Result<Bytes, axum::Error>>> = pieces.poll_next_unpin(context);
            self.0.send_if_modified(|activity| {
                activity.unread_since = piece.is_ready().then(Instant::now);
                false
            });
            piece
        }))
    }
}

impl Drop for Answering {
    fn drop(&mut self) {
        self.0.send_modify(|activity| {
            *activity = Activity { requests: activity.requests - 1, unread_since: None }
        });
    }
}

impl Port {
    fn counter(&self, limit: &str) -> Counter {
        self.closed.get_or_create(&[("port", self.number.to_string()), ("limit", limit.to_owned())]).clone()
    }

    fn count(&self, limit: &str) {
        self.counter(limit).inc();
    }

    async fn converse(self: Arc<Self>, stream: TcpStream) {
        // Keystrokes must not wait to fill a packet.
        stream.set_nodelay(true).ok();
        let (requests, activity) = watch::channel(Activity::default());
        let service = service_fn(|request| {
            let (answering, reply) = (Answering::begin(&requests), self.router.clone().oneshot(request));
            async move { Ok::<_, Infallible>(reply.await?.map(|body| answering.until_sent(body))) }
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

    /// Returns when a connection has waited too long for a request or stopped reading a reply, or has to make room.
    async fn outstayed(&self, mut activity: watch::Receiver<Activity>) {
        let mut is_new = true;
        loop {
            is_new &= !activity.has_changed().unwrap_or(false);
            let stall = self.limits.stalled_reply;
            while timeout(stall / 2, activity.wait_for(|activity| activity.requests == 0)).await.is_err() {
                if activity.borrow().unread_since.is_some_and(|since| since.elapsed() >= stall) {
                    return self.count("stalled_reply");
                }
            }
            let (place, displaced) = self.join_waiting();
            let patience = if is_new { self.limits.first_request } else { self.limits.next_request };
            let limit = tokio::select! {
                biased;
                _ = activity.changed() => None,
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
