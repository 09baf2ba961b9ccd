//! The client against agents that stall, never stop or talk nonsense.

// Helpers fail the test that called them.
#![allow(clippy::unwrap_used)]

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use labyard_protocol::{Agent, Error, limits};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

const OK: &str = "HTTP/1.1 200 OK\r\n\r\n";

/// Answers one request with `start` and then `repeat` for ever. The task ends when the client hangs up.
async fn rogue(start: &'static str, repeat: &'static [u8]) -> (Agent, JoinHandle<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let agent = Agent::new(listener.local_addr().unwrap(), "token");
    let server = tokio::spawn(async move {
        let (mut stream, _) = listener.accept().await.unwrap();
        let _ = stream.read(&mut [0; 4096]).await;
        let _ = stream.write_all(start.as_bytes()).await;
        while !repeat.is_empty() && stream.write_all(repeat).await.is_ok() {}
        let _ = stream.read_to_end(&mut Vec::new()).await;
    });
    (agent, server)
}

#[tokio::test]
async fn a_stalled_call_times_out_and_closes_its_connection() {
    let patience = Duration::from_millis(300);
    for start in ["", "HTTP/1.1 200 OK\r\n", OK] {
        let (agent, server) = rogue(start, b"").await;
        assert!(matches!(agent.with_patience(patience).state().await, Err(Error::Timeout(_))));
        server.await.unwrap();
    }
    let (agent, _) = rogue("", b"").await;
    assert!(matches!(agent.with_patience(patience).exec().await, Err(Error::Timeout(_))));
    let (agent, _) = rogue(OK, b"").await;
    let copy = async { agent.with_patience(patience).download("x").await?.try_next().await };
    assert!(matches!(copy.await, Err(Error::Timeout(_))));
}

#[tokio::test]
async fn an_endless_reply_is_cut_off() {
    for start in [OK, "HTTP/1.1 500 Oops\r\n\r\n"] {
        let (agent, server) = rogue(start, &[b' '; 8192]).await;
        assert!(matches!(agent.state().await, Err(Error::TooLarge(_))));
        server.await.unwrap();
    }
    let (agent, server) = rogue("HTTP/1.1 200 OK\r\nx: ", &[b'x'; 8192]).await;
    assert!(matches!(agent.state().await, Err(Error::Unreachable(_))));
    server.await.unwrap();
}

#[tokio::test]
async fn an_oversized_message_ends_a_socket() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let agent = Agent::new(listener.local_addr().unwrap(), "token");
    tokio::spawn(async move {
        let mut socket = tokio_tungstenite::accept_async(listener.accept().await.unwrap().0).await.unwrap();
        let _ = futures::SinkExt::send(&mut socket, vec![1; limits::FRAME_BYTES + 1].into()).await;
    });
    let error = agent.exec().await.unwrap().next().await.unwrap().unwrap_err();
    assert!(error.to_string().contains("too long"), "{error}");
}

#[tokio::test]
async fn errors_quote_the_guest_safely_and_never_the_token() {
    let (agent, _) = rogue("HTTP/1.1 500 Oops\r\ncontent-length: 7\r\n\r\n\x1b[2Ja\nb", b"").await;
    assert_eq!(
        agent.seal().await.unwrap_err().to_string(),
        "the agent answered 500 Internal Server Error: a b"
    );
    assert!(!format!("{agent:?}").contains("token"));
}
