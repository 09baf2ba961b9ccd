//! Carries one request to an app and its reply back, as a stream or a WebSocket, until the grant lapses.
//!
//! Nothing is read faster than the other side takes it, so a stall or a flood costs only the buffers of one tunnel.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::response::Response;
use futures::future::BoxFuture;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use labyard_protocol::Agent;
use tokio::io::{copy, split};
use tokio::sync::{Notify, oneshot};
use tokio::time::{sleep, timeout};

use super::headers;
use super::notice::Notice;
use super::tunnels::{Pool, Tunnel};
use crate::limits::previews::PreviewSlot;

/// How long an app has to begin its reply, from when it last took a part of the request. A dev server may compile first.
const SILENCE: Duration = Duration::from_secs(120);
/// How long an app that has replied in full has to take the next part of the request. One that refuses an upload may never.
const SILENCE_AFTER_REPLY: Duration = Duration::from_secs(5);
/// Docker listens on a published port before the container's server does, and until then hangs up without a word. So
/// a page is asked for again, after each of these seconds.
const STARTING_PAUSES: [u64; 8] = [1, 1, 2, 2, 3, 3, 4, 4];

pub struct Exchange {
    pub pool: Arc<Pool>,
    pub agent: Agent,
    pub id: String,
    pub port: u16,
    pub slot: PreviewSlot,
    pub lapse: BoxFuture<'static, Notice>,
}

impl Exchange {
    /// The reply has the app's own headers.
    pub async fn run(self, mut request: Request) -> Result<Response, Notice> {
        let Self { pool, agent, id, port, slot, mut lapse } = self;
        let browser =
            request.headers().contains_key(header::UPGRADE).then(|| hyper::upgrade::on(&mut request));
        let progress = Arc::new(Notify::new());
        let request = request.map(|body| {
            let progress = progress.clone();
            Body::new(body.map_frame(move |frame| {
                progress.notify_one();
                frame
            }))
        });
        let (mut reply, mut tunnel) = tokio::select! {
            sent = send(&pool, &agent, &id, port, request) => sent?,
            notice = &mut lapse => return Err(notice),
            () = silence(&progress, SILENCE) => return Err(Notice::Silent(port)),
        };

        if reply.status() == StatusCode::SWITCHING_PROTOCOLS {
            let ends = (browser.ok_or(Notice::NotHttp(port))?, hyper::upgrade::on(&mut reply));
            tokio::spawn(async move {
                tokio::select! {
                    () = relay(ends) => {}
                    _ = lapse => {}
                }
                drop((tunnel, slot));
            });
            return Ok(with_body(reply, |_| Body::empty()));
        }

        // A task of its own, because nothing polls a body that the browser has stopped reading.
        let (held_by_reply, reply_dropped) = oneshot::channel::<Infallible>();
        tokio::spawn(async move {
            let finished = async {
                let Err(_) = reply_dropped.await;
                tokio::select! {
                    is_reusable = tunnel.is_reusable() => is_reusable,
                    () = silence(&progress, SILENCE_AFTER_REPLY) => false,
                }
            };
            let is_reusable = tokio::select! {
                is_reusable = finished => is_reusable,
                _ = lapse => false,
            };
            if is_reusable {
                pool.keep(id, tunnel);
            }
            drop(slot);
        });
        Ok(with_body(reply, |body| {
            Body::new(body.map_frame(move |frame| {
                let _held_to_the_end = &held_by_reply;
                frame
            }))
        }))
    }
}

/// Returns once there has been no progress for this long.
async fn silence(progress: &Notify, time: Duration) {
    while timeout(time, progress.notified()).await.is_ok() {}
}

/// An app may close an idle connection just as it is used, so only a request that can be repeated gets one. Any other
/// closes one, since an app that serves one connection at a time would go on waiting there.
async fn send(
    pool: &Pool,
    agent: &Agent,
    id: &str,
    port: u16,
    request: Request,
) -> Result<(Response<Incoming>, Tunnel), Notice> {
    let (head, mut body) = request.into_parts();
    let can_repeat = head.method.is_safe() && body.is_end_stream();
    if let Some(mut tunnel) = pool.take(id, port).filter(|_| can_repeat)
        && let Ok(reply) = tunnel.send(Request::from_parts(head.clone(), Body::empty())).await
    {
        return Ok((reply, tunnel));
    }
    let is_page =
        headers::text(&head.headers, header::ACCEPT).is_some_and(|types| types.starts_with("text/html"));
    let mut pauses = STARTING_PAUSES.into_iter().filter(|_| can_repeat && is_page);
    loop {
        let mut tunnel = Tunnel::open(agent, port).await?;
        let sent = tunnel.send(Request::from_parts(head.clone(), std::mem::take(&mut body))).await;
        match (sent, pauses.next()) {
            (Ok(reply), _) => return Ok((reply, tunnel)),
            (Err(error), Some(seconds)) if !error.is_parse() => sleep(Duration::from_secs(seconds)).await,
            (Err(_), _) => return Err(Notice::NotHttp(port)),
        }
    }
}

/// Leaves behind the app's version of HTTP and its wording of the status.
fn with_body(reply: Response<Incoming>, body: impl FnOnce(Incoming) -> Body) -> Response {
    let (head, incoming) = reply.into_parts();
    let mut response = Response::new(body(incoming));
    *response.status_mut() = head.status;
    *response.headers_mut() = head.headers;
    response
}

/// Ends when either side closes, since a WebSocket is never half closed.
async fn relay((browser, app): (OnUpgrade, OnUpgrade)) {
    let Ok((browser, app)) = tokio::try_join!(browser, app) else { return };
    let (mut from_browser, mut to_browser) = split(TokioIo::new(browser));
    let (mut from_app, mut to_app) = split(TokioIo::new(app));
    tokio::select! {
        _ = copy(&mut from_browser, &mut to_app) => {}
        _ = copy(&mut from_app, &mut to_browser) => {}
    }
}
