//! Carries one local connection over the gateway's WebSocket. Each direction closes by itself, as in TCP.

use std::future::pending;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::stream::{SplitSink, SplitStream};
use futures::{SinkExt, StreamExt};
use labyard_protocol::{Control, Frame, HEARTBEAT};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::{self, Message};
use tokio_util::io::ReaderStream;
use tokio_util::sync::CancellationToken;

use crate::gateway::Socket;
use crate::text;

const CHUNK_BYTES: usize = 32 << 10;
/// A gateway that has missed this many heartbeats is gone.
const SILENCE: Duration = HEARTBEAT.saturating_mul(3);

/// Which sides have sent all that they had.
#[derive(Default)]
struct Finished {
    client: CancellationToken,
    guest: CancellationToken,
}

/// A local client that goes away is no failure.
pub async fn relay(client: &mut TcpStream, socket: Socket) -> Result<()> {
    let ((from_client, to_client), (to_gateway, from_gateway)) = (client.split(), socket.split());
    let finished = Finished::default();
    tokio::select! {
        outcome = receive(from_gateway, to_client, &finished) => outcome,
        // A failed send means a closed socket, whose last messages may still say why.
        Ok(()) = send(from_client, to_gateway, &finished) => Ok(()),
    }
}

/// Succeeds only when the client has reset its connection.
async fn send(
    client: ReadHalf<'_>,
    mut gateway: SplitSink<Socket, Message>,
    finished: &Finished,
) -> Result<(), tungstenite::Error> {
    let mut chunks = ReaderStream::with_capacity(client, CHUNK_BYTES);
    while let Some(chunk) = chunks.next().await {
        let Ok(chunk) = chunk else { return Ok(()) };
        gateway.send(Frame::Stdin(chunk).into()).await?;
    }
    gateway.send(Control::Eof.into()).await?;
    finished.client.cancel();
    finished.guest.cancelled().await;
    gateway.close().await?;
    // The gateway closes its side once it has passed everything on.
    pending().await
}

async fn receive(
    mut gateway: SplitStream<Socket>,
    mut client: WriteHalf<'_>,
    finished: &Finished,
) -> Result<()> {
    while let Some(Ok(message)) =
        timeout(SILENCE, gateway.next()).await.ok().context("the gateway has stopped answering")?
    {
        let written = match Frame::from_message(&message) {
            Some(Frame::Stdout(data)) => client.write_all(&data).await,
            Some(Frame::Control(Control::Eof)) => {
                client.shutdown().await.inspect(|()| finished.guest.cancel())
            }
            Some(Frame::Control(Control::Error { message })) => bail!("{}", text::line(&message)),
            _ => Ok(()),
        };
        if written.is_err() {
            return Ok(());
        }
    }
    if !(finished.client.is_cancelled() && finished.guest.is_cancelled()) {
        bail!("the connection to the gateway dropped");
    }
    Ok(())
}
