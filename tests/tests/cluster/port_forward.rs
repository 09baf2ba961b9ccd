//! `labyard port-forward` to real servers on the sandbox node.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::process::Stdio;

use labyard_tests::{Cluster, Namespace, Node, eventually};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::{Child, ChildStderr};

/// Says back all that it was sent, once the client has closed its half. 8080 is the agent's port too.
const SERVER: &str = "
import os, socket, threading
server = socket.create_server(('127.0.0.1', 8080), backlog=256)
if os.fork(): os._exit(0)
def answer(client):
    with client: client.sendall(b''.join(iter(lambda: client.recv(65536), b'')))
while True: threading.Thread(target=answer, args=[server.accept()[0]]).start()
";

async fn start_server(ns: &Namespace) {
    ns.labyard(["exec", "a", "--", "python3", "-c", SERVER]).await.success();
}

struct Forward {
    child: Child,
    stderr: Lines<BufReader<ChildStderr>>,
    /// One for each port, in IPv4.
    addresses: Vec<SocketAddr>,
}

impl Forward {
    async fn start(ns: &Namespace, ports: &[&str]) -> Self {
        let mut command = ns.labyard(["port-forward", "a"]).args(ports).into_inner();
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut stdout = BufReader::new(child.stdout.as_mut().unwrap()).lines();
        let mut addresses = Vec::new();
        while addresses.len() < ports.len() {
            let line = stdout.next_line().await.unwrap().expect("the command ended");
            let address: SocketAddr = line.split(' ').nth(2).unwrap().parse().unwrap();
            assert!(line.starts_with("Forwarding from ") && address.ip().is_loopback(), "{line}");
            addresses.extend(Some(address).filter(SocketAddr::is_ipv4));
        }
        Self { stderr: BufReader::new(child.stderr.take().unwrap()).lines(), child, addresses }
    }

    /// Asserts what the next warning says.
    async fn warns(&mut self, text: &str) {
        let warning = eventually("a warning", async || {
            loop {
                let line = self.stderr.next_line().await.unwrap().expect("the command ended");
                if line.starts_with("warning") {
                    return Some(line);
                }
            }
        });
        let warning = warning.await;
        assert!(warning.contains(text), "{warning}");
    }
}

async fn exchange(address: SocketAddr, bytes: &[u8]) -> io::Result<Vec<u8>> {
    let (mut stream, mut answer) = (TcpStream::connect(address).await?, Vec::new());
    stream.write_all(bytes).await?;
    stream.shutdown().await?;
    stream.read_to_end(&mut answer).await.map(|_| answer)
}

async fn assert_reset(mut stream: TcpStream) {
    assert_eq!(stream.read(&mut [0]).await.unwrap_err().kind(), ErrorKind::ConnectionReset);
}

/// A connection that has reached the guest, as a later one has been answered.
async fn held(address: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(address).await.unwrap();
    assert_eq!(exchange(address, b"later").await.unwrap(), b"later");
    stream
}

#[tokio::test]
async fn a_forward_carries_many_connections_and_outlasts_those_that_fail() {
    let cluster = Cluster::builder(Node::Sandbox).start().await;
    let ns = cluster.default_namespace().await;
    ns.session("a", json!({})).await;
    ns.ready("a").await;
    start_server(&ns).await;

    // This computer's own loopback is not the guest's.
    let own = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let own_port = own.local_addr().unwrap().port().to_string();
    ns.labyard(["port-forward", "a", ":80", &own_port]).await.fails_with("it is in use");
    ns.labyard(["port-forward", "nobody", ":80"]).await.fails_with("nobody");
    let mut forward = Forward::start(&ns, &[":8080", &format!(":{own_port}")]).await;
    let (open, closed) = (forward.addresses[0], forward.addresses[1]);
    assert_reset(TcpStream::connect(closed).await.unwrap()).await;
    forward.warns(&format!("nothing is listening on port {own_port}")).await;

    // More than the gateway takes at once.
    let exchanges = (0..150_u8).map(async |number| {
        let bytes = vec![number; if number == 0 { 3 << 20 } else { 1000 }];
        assert!(exchange(open, &bytes).await.unwrap() == bytes);
    });
    futures::future::join_all(exchanges).await;

    let stream = held(open).await;
    cluster.kill("operator").await;
    assert_reset(stream).await;
    forward.warns("gateway").await;
    cluster.up().await.success();
    assert_eq!(exchange(open, b"again").await.unwrap(), b"again");

    let mut stream = held(open).await;
    ns.labyard(["reset", "a", "--yes", "--wait"]).await.success();
    assert!(!matches!(stream.read(&mut [0]).await, Ok(1)));
    start_server(&ns).await;
    assert_eq!(exchange(open, b"anew").await.unwrap(), b"anew");

    kill(Pid::from_raw(forward.child.id().unwrap().try_into().unwrap()), Signal::SIGINT).unwrap();
    assert!(forward.child.wait().await.unwrap().success());
}
