//! Frames over a WebSocket, as two halves that can wait independently.

use std::time::Duration;

use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use futures::stream::{SplitSink, SplitStream};
use futures::{SinkExt, StreamExt};
use labyard_protocol::{Control, Encoded, Frame, limits};

const CLOSING: Duration = Duration::from_secs(60);

/// The peer can no longer be written to.
pub struct Gone;

pub struct Sender(SplitSink<WebSocket, Message>);
pub struct Receiver(SplitStream<WebSocket>);

pub fn bounded(upgrade: WebSocketUpgrade) -> WebSocketUpgrade {
    upgrade
        .read_buffer_size(16 << 10)
        .max_frame_size(limits::FRAME_BYTES)
        .max_message_size(limits::FRAME_BYTES)
}

pub fn split(socket: WebSocket) -> (Sender, Receiver) {
    let (sink, stream) = socket.split();
    (Sender(sink), Receiver(stream))
}

impl Sender {
    pub async fn send(&mut self, frame: impl Into<Frame>) -> Result<(), Gone> {
        let message = match frame.into().encode() {
            Encoded::Binary(data) => Message::Binary(data),
            Encoded::Text(text) => Message::text(text),
        };
        self.0.send(message).await.map_err(|_| Gone)
    }

    pub async fn ping(&mut self) -> Result<(), Gone> {
        self.0.send(Message::Ping(Default::default())).await.map_err(|_| Gone)
    }
}

impl Receiver {
    /// `None` once the peer has closed or gone.
    pub async fn next(&mut self) -> Option<Frame> {
        loop {
            let frame = match self.0.next().await?.ok()? {
                Message::Binary(data) => Frame::from_binary(&data),
                Message::Text(text) => Frame::from_text(&text),
                Message::Ping(_) | Message::Pong(_) | Message::Close(_) => None,
            };
            if frame.is_some() {
                return frame;
            }
        }
    }
}

/// Says the last word and reads on until the peer closes too: closing over unread input would reset
/// the connection, and lose that word.
pub async fn finish(mut sender: Sender, mut receiver: Receiver, last: Control) {
    let say = async {
        if sender.send(last).await.is_ok() {
            let _ = sender.0.close().await;
        }
        tokio::time::sleep(CLOSING).await;
    };
    tokio::select! {
        () = say => {}
        () = async { while receiver.next().await.is_some() {} } => {}
    }
}
