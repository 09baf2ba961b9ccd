//! Carries WebSocket messages between a caller and a guest without reading them, except to keep a watcher from typing.
//!
//! Each direction holds one message at a time, so a slow reader slows its writer and nothing piles up.

use std::time::Duration;

use axum::extract::ws::{self, WebSocket, WebSocketUpgrade};
use axum::http::StatusCode;
use axum::response::Response;
use futures::stream::{SplitSink, SplitStream};
use futures::{SinkExt, StreamExt};
use labyard_protocol::limits::FRAME_BYTES;
use labyard_protocol::{Control, Frame, HEARTBEAT, Socket};
use serde_json::json;
use tokio::time::{sleep, timeout};
use tokio_tungstenite::tungstenite::Message;

use crate::limits::Slot;
use crate::problem::{Error, Result};

/// A guest that has missed this many heartbeats is gone.
const SILENCE: Duration = HEARTBEAT.saturating_mul(6);
/// How long a caller has to read the last messages and close its side.
const CLOSING: Duration = Duration::from_secs(60);
/// The subprotocol that a page offers beside its token, since a browser insists on one being chosen.
const PROTOCOL: &str = "labyard";

/// Which of the caller's messages reach the guest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Input {
    All,
    PingsOnly,
}

/// Relays until either side closes, or until `lapse` resolves.
pub fn upgrade(
    upgrade: WebSocketUpgrade,
    guest: Socket,
    slot: Slot,
    lapse: impl Future<Output = ()> + Send + 'static,
) -> Response {
    upgrade_with(upgrade, guest, Input::All, slot, lapse)
}

pub fn upgrade_with(
    upgrade: WebSocketUpgrade,
    guest: Socket,
    input: Input,
    slot: Slot,
    lapse: impl Future<Output = ()> + Send + 'static,
) -> Response {
    let bounded = upgrade
        .protocols([PROTOCOL])
        // Most of what a caller sends is keystrokes, and every open terminal has this buffer.
        .read_buffer_size(4 << 10)
        .max_write_buffer_size(2 * FRAME_BYTES)
        .max_frame_size(FRAME_BYTES)
        .max_message_size(FRAME_BYTES);
    bounded.on_upgrade(async move |caller| {
        let ((to_caller, from_caller), (to_guest, from_guest)) = (caller.split(), guest.split());
        tokio::select! {
            () = inward(from_caller, to_guest, input) => {}
            () = outward(from_guest, to_caller) => {}
            () = lapse => {}
        }
        drop(slot);
    })
}

/// Answers a caller whose guest gave it no terminal.
///
/// A browser does not tell a page why a WebSocket was refused, and the page would try for ever. So if the guest has no
/// room for another shell or cannot start one, the page gets a socket that says so and closes.
pub fn refuse_terminal(
    upgrade: WebSocketUpgrade,
    error: labyard_protocol::Error,
    slot: Slot,
) -> Result<Response> {
    let upgrade = upgrade.protocols([PROTOCOL]);
    let reason = match &error {
        _ if upgrade.selected_protocol().is_none() => None,
        labyard_protocol::Error::Refused { status: StatusCode::CONFLICT, .. } => Some("TooManyShells"),
        labyard_protocol::Error::Refused { status: StatusCode::INTERNAL_SERVER_ERROR, .. } => Some("NoShell"),
        _ => None,
    };
    let error = Error::from_guest(error);
    let Some(reason) = reason else { return Err(error) };
    let said = json!({"type": "error", "reason": reason, "message": error.to_string()}).to_string();
    Ok(upgrade.max_frame_size(FRAME_BYTES).max_message_size(FRAME_BYTES).on_upgrade(
        async move |mut caller| {
            let farewell = async {
                caller.send(ws::Message::text(said)).await?;
                caller.close().await?;
                while caller.next().await.transpose()?.is_some() {}
                Ok::<_, axum::Error>(())
            };
            drop(timeout(CLOSING, farewell).await);
            drop(slot);
        },
    ))
}

/// Ends when the caller closes.
async fn inward(mut caller: SplitStream<WebSocket>, mut guest: SplitSink<Socket, Message>, input: Input) {
    while let Some(Ok(message)) = caller.next().await {
        let message = match message {
            ws::Message::Binary(data) => Message::Binary(data),
            ws::Message::Text(text) => Message::text(text.as_str()),
            ws::Message::Ping(_) | ws::Message::Pong(_) | ws::Message::Close(_) => continue,
        };
        if input == Input::PingsOnly && Frame::from_message(&message) != Some(Control::Ping.into()) {
            continue;
        }
        // A guest that has stopped listening may still have output on its way.
        let _ = guest.send(message).await;
    }
}

async fn outward(mut guest: SplitStream<Socket>, mut caller: SplitSink<WebSocket, ws::Message>) {
    while let Ok(Some(Ok(message))) = timeout(SILENCE, guest.next()).await {
        let message = match message {
            Message::Binary(data) => ws::Message::Binary(data),
            Message::Text(text) => ws::Message::text(text.as_str()),
            // Passed on, it keeps load balancers from closing a quiet terminal.
            Message::Ping(data) => ws::Message::Ping(data),
            Message::Pong(_) | Message::Frame(_) => continue,
            Message::Close(_) => break,
        };
        if caller.send(message).await.is_err() {
            return;
        }
    }
    // Dropping the socket over unread input would reset it, and could lose the exit code.
    let _ = timeout(CLOSING, caller.close()).await;
    sleep(CLOSING).await;
}
