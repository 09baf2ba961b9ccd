//! Carries one TCP connection to a guest's port over a caller's WebSocket.
//!
//! Each direction holds one chunk at a time, so a slow reader slows its writer and nothing piles up.

use std::pin::pin;
use std::time::Duration;

use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::response::Response;
use futures::stream::{SplitSink, SplitStream, once};
use futures::{SinkExt, StreamExt};
use labyard_protocol::{Control, Encoded, Frame, HEARTBEAT, Tunnel};
use tokio::io::{AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::time::{sleep, timeout};
use tokio_util::io::ReaderStream;
use tokio_util::sync::CancellationToken;

use crate::limits::{Slot, TUNNEL_MESSAGE_BYTES};

const CHUNK_BYTES: usize = 32 << 10;
/// How long a caller has to read of a reset and close its side.
const CLOSING: Duration = Duration::from_secs(10);

/// Relays until the caller closes, or the guest's side has failed.
pub fn upgrade(upgrade: WebSocketUpgrade, guest: Tunnel, slot: Slot) -> Response {
    let bounded = upgrade
        .read_buffer_size(CHUNK_BYTES)
        .max_write_buffer_size(2 * TUNNEL_MESSAGE_BYTES)
        .max_frame_size(TUNNEL_MESSAGE_BYTES)
        .max_message_size(TUNNEL_MESSAGE_BYTES);
    bounded.on_upgrade(async |caller| {
        let ((to_caller, from_caller), (from_guest, to_guest)) = (caller.split(), tokio::io::split(guest));
        let write_failed = CancellationToken::new();
        tokio::select! {
            () = inward(from_caller, to_guest, &write_failed) => {}
            () = outward(from_guest, to_caller, &write_failed) => {}
        }
        drop(slot);
    })
}

/// Ends when the caller closes.
async fn inward(
    mut caller: SplitStream<WebSocket>,
    mut guest: WriteHalf<Tunnel>,
    write_failed: &CancellationToken,
) {
    while let Some(Ok(message)) = caller.next().await {
        let frame = match message {
            Message::Binary(data) => Frame::from_binary(&data),
            Message::Text(text) => Frame::from_text(&text),
            Message::Ping(_) | Message::Pong(_) | Message::Close(_) => None,
        };
        let written = match frame {
            Some(Frame::Stdin(data)) => guest.write_all(&data).await,
            Some(Frame::Control(Control::Eof)) => guest.shutdown().await,
            _ => Ok(()),
        };
        if written.is_err() {
            write_failed.cancel();
        }
    }
}

async fn outward(
    guest: ReadHalf<Tunnel>,
    mut caller: SplitSink<WebSocket, Message>,
    write_failed: &CancellationToken,
) {
    let reset = || Frame::Control(Control::Error { message: "the machine broke the connection".into() });
    // A failed write is reported last, since what the guest sent before it may say why.
    let mut frames = pin!(
        ReaderStream::with_capacity(guest, CHUNK_BYTES)
            .map(|chunk| chunk.map_or_else(|_| reset(), Frame::Stdout))
            .chain(once(async { Control::Eof.into() }))
            .chain(once(write_failed.cancelled()).map(|()| reset()))
    );
    loop {
        let frame = timeout(HEARTBEAT, frames.next()).await.ok().flatten();
        let message = match frame.as_ref().map(Frame::encode) {
            Some(Encoded::Binary(data)) => Message::Binary(data),
            Some(Encoded::Text(text)) => Message::text(text),
            // It keeps load balancers from closing a quiet connection, and finds out a caller that has gone.
            None => Message::Ping(Default::default()),
        };
        if caller.send(message).await.is_err() {
            return;
        }
        if matches!(frame, Some(Frame::Control(Control::Error { .. }))) {
            // Dropping the socket over unread input would reset it, and could lose that message.
            return sleep(CLOSING).await;
        }
    }
}
