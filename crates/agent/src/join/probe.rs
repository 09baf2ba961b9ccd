//! Finds out whether another machine answers over the tunnel, by having its agent echo a body.

use std::io;
use std::time::Duration;

use labyard_protocol::{Peer, TOKEN_HEADER};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpSocket;

use super::overlay;
use crate::root::Root;

/// Enough to fill a packet in each direction, jumbo frames included.
const FULL_SIZE: usize = 20_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Answer {
    Silent,
    SmallOnly,
    FullSize,
}

/// A machine answers only once it has the devices of this generation.
pub async fn ask(root: &Root, peer: &Peer, generation: u32, patience: Duration) -> Answer {
    for (bytes, otherwise) in [(1, Answer::Silent), (FULL_SIZE, Answer::SmallOnly)] {
        if !matches!(
            tokio::time::timeout(patience, echoes(root, peer, generation, bytes)).await,
            Ok(Ok(true))
        ) {
            return otherwise;
        }
    }
    Answer::FullSize
}

/// The protocol's client is of no use here, since it would dial from the learner's network.
async fn echoes(root: &Root, peer: &Peer, generation: u32, bytes: usize) -> io::Result<bool> {
    let mut stream = socket_beside_card(root).await?.connect(overlay::agent_of(peer)).await?;
    let (token, body) = (&peer.token, "x".repeat(bytes));
    let request = format!(
        "POST /v1/join/{generation}/echo HTTP/1.0\r\n{TOKEN_HEADER}: {token}\r\ncontent-length: {bytes}\r\n\r\n{body}"
    );
    stream.write_all(request.as_bytes()).await?;
    let mut reply = String::new();
    stream.take(2 * FULL_SIZE as u64).read_to_string(&mut reply).await?;
    Ok(reply.starts_with("HTTP/1.0 200") && reply.ends_with(&body))
}

/// A socket stays in the namespace where it was made. The thread that goes there is used for nothing else.
async fn socket_beside_card(root: &Root) -> io::Result<TcpSocket> {
    let (root, (sender, receiver)) = (root.clone(), tokio::sync::oneshot::channel());
    std::thread::Builder::new()
        .spawn(move || drop(sender.send(overlay::enter(&root).and_then(|()| TcpSocket::new_v4()))))?;
    receiver.await.map_err(io::Error::other)?
}
