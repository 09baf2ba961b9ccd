//! Keeps a slow reply from being silent, since proxies cut a silent connection.
//!
//! A reply's first byte fixes its status, so this is only for callers who ask for it and can read the real one at the end.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::{Method, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures::stream;
use http_body_util::BodyExt;
use labyard_protocol::limits::REPLY_BYTES;
use serde_json::json;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::wire::{HEARTBEAT, LateReply};

/// Shorter than the 15 s after which the least patient proxies give up, as the pages do.
pub const INTERVAL: Duration = Duration::from_secs(10);

pub async fn while_slow(State(interval): State<Duration>, request: Request, next: Next) -> Response {
    if !asks_for_it(&request) {
        return next.run(request).await;
    }
    // A proxy that sees a reply stops sending the request, so the clock starts when its body has been read and dropped.
    let (reading, read) = oneshot::channel::<()>();
    let request = request.map(|body| {
        Body::new(body.map_err(move |error| {
            let _held_to_the_end = &reading;
            error
        }))
    });
    let mut reply = Box::pin(next.run(request));
    let silence = async {
        read.await.ok();
        sleep(interval).await;
    };
    tokio::select! {
        biased;
        prompt = &mut reply => return prompt,
        () = silence => {}
    }
    let lines = stream::unfold(Some(reply), move |reply| async move {
        let mut reply = reply?;
        Some(match timeout(interval, &mut reply).await {
            Ok(response) => (Ok::<_, Infallible>(json!(late(response).await).to_string()), None),
            Err(_) => (Ok("\n".to_owned()), Some(reply)),
        })
    });
    let headers = [
        ("content-type", "application/json"),
        ("preference-applied", HEARTBEAT),
        ("x-accel-buffering", "no"),
    ];
    (headers, Body::from_stream(lines)).into_response()
}

/// A GET is left out, because its reply may be a file, a stream or a socket.
fn asks_for_it(request: &Request) -> bool {
    let lists = request.headers().get_all("prefer").iter().filter_map(|list| list.to_str().ok());
    matches!(*request.method(), Method::POST | Method::PUT)
        && lists
            .flat_map(|list| list.split(','))
            .any(|preference| preference.trim().eq_ignore_ascii_case(HEARTBEAT))
}

async fn late(response: Response) -> LateReply {
    let (head, body) = response.into_parts();
    let headers = head.headers.iter().filter(|(name, _)| **name != header::CONTENT_LENGTH);
    let headers =
        headers.filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.to_owned())));
    let headers = headers.collect();
    let body = to_bytes(body, 8 * REPLY_BYTES).await.unwrap_or_default();
    LateReply {
        status: head.status.as_u16(),
        headers,
        body: serde_json::from_slice(&body).unwrap_or_default(),
    }
}

#[cfg(test)]
mod tests {
    use axum::body::Bytes;
    use axum::routing::post;
    use axum::{Router, middleware};
    use tower::ServiceExt;

    use super::*;
    use crate::problem::Error;

    const BEAT: Duration = Duration::from_millis(10);

    async fn call(path: &str, prefer: &str, body: Body) -> Response {
        let slow = async || {
            for _ in 0..30 {
                sleep(BEAT).await;
            }
            Error::Throttled("busy".into(), Duration::from_secs(3))
        };
        let routes = Router::new().route("/slow", post(slow)).route("/echo", post(async |body: Bytes| body));
        let request = Request::post(path).header("prefer", prefer).body(body).unwrap();
        routes.layer(middleware::from_fn_with_state(BEAT, while_slow)).oneshot(request).await.unwrap()
    }

    #[tokio::test]
    async fn a_slow_reply_follows_heartbeats_only_for_a_caller_who_asks() {
        let plain = call("/slow", "wait=5", Body::empty()).await;
        assert_eq!(plain.status(), 429);

        let response = call("/slow", "wait=5, heartbeat", Body::empty()).await;
        assert_eq!(response.status(), 200);
        assert_eq!(response.headers()["preference-applied"], HEARTBEAT);
        let body = to_bytes(response.into_body(), REPLY_BYTES).await.unwrap();
        assert!(body.starts_with(b"\n\n"), "{body:?}");
        let late: LateReply = serde_json::from_slice(&body).unwrap();
        assert_eq!((late.status, &late.body["detail"]), (429, &json!("busy")));
        assert!(late.headers.contains(&("retry-after".into(), "3".into())));
    }

    #[tokio::test]
    async fn no_heartbeat_interrupts_a_request_that_is_still_being_sent() {
        let trickle = stream::once(async {
            sleep(10 * BEAT).await;
            Ok::<_, Infallible>("all of it")
        });
        let response = call("/echo", HEARTBEAT, Body::from_stream(trickle)).await;
        assert_eq!(to_bytes(response.into_body(), REPLY_BYTES).await.unwrap(), "all of it");
    }
}
