//! Listening ports and tunnels. The agent shares the test's network, so the test's own servers are the guest's.

use std::io::ErrorKind;
use std::process::Stdio;

use labyard_protocol::{Agent, Error, Tunnel, limits};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use crate::guest::{Guest, PATIENCE};

async fn listen(address: &str) -> (TcpListener, u16) {
    let listener = TcpListener::bind((address, 0)).await.unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

/// A tunnel, and the server's end of it.
async fn connect(guest: &Guest, listener: &TcpListener) -> (Tunnel, TcpStream) {
    let tunnel = guest.agent.connect_to(listener.local_addr().unwrap().port()).await.unwrap();
    (tunnel, listener.accept().await.unwrap().0)
}

async fn refusal(agent: &Agent, port: u16) -> (u16, String) {
    match agent.connect_to(port).await {
        Err(Error::Refused { status, message }) => (status.as_u16(), message),
        other => panic!("{:?}", other.map(drop)),
    }
}

#[tokio::test]
async fn each_direction_of_a_tunnel_closes_by_itself_in_ipv4_and_ipv6() {
    let guest = Guest::start().await;
    let sent: Vec<u8> = (0..1_000_000_u32).map(|number| (number % 251) as u8).collect();
    for address in ["127.0.0.1", "::1"] {
        let (mut tunnel, mut server) = connect(&guest, &listen(address).await.0).await;
        let (mut heard, mut answer) = (Vec::new(), Vec::new());
        let client = async {
            tunnel.write_all(&sent).await?;
            tunnel.shutdown().await?;
            tunnel.read_to_end(&mut answer).await
        };
        let server = async {
            server.read_to_end(&mut heard).await?;
            server.write_all(&heard).await?;
            server.shutdown().await
        };
        tokio::try_join!(client, server).unwrap();
        assert!(answer == sent);
    }

    let (mut tunnel, mut server) = connect(&guest, &listen("127.0.0.1").await.0).await;
    server.shutdown().await.unwrap();
    assert_eq!(tunnel.read(&mut [0]).await.unwrap(), 0);
    tunnel.write_u8(7).await.unwrap();
    assert_eq!(server.read_u8().await.unwrap(), 7);
    assert!(guest.agent.state().await.unwrap().idle_seconds.is_some());
}

#[tokio::test]
async fn a_reset_is_passed_on_as_a_reset() {
    let guest = Guest::start().await;
    let (mut tunnel, server) = connect(&guest, &listen("127.0.0.1").await.0).await;
    server.set_zero_linger().unwrap();
    drop(server);
    assert_eq!(tunnel.read(&mut [0]).await.unwrap_err().kind(), ErrorKind::ConnectionReset);
}

#[tokio::test]
async fn a_tunnel_needs_the_token_and_a_server_and_never_reaches_the_agent() {
    let guest = Guest::start().await;
    let (_listener, port) = listen("127.0.0.1").await;
    assert_eq!(refusal(&Agent::new(guest.address, "guess"), port).await.0, 401);
    assert_eq!(refusal(&guest.agent, guest.address.port()).await.0, 409);

    // Bound, so that no other test can take the port.
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let port = closed.local_addr().unwrap().port();
    let message = format!("nothing is listening on port {port} of the machine's localhost");
    assert_eq!(refusal(&guest.agent, port).await, (502, message));
    assert_eq!(guest.agent.state().await.unwrap().idle_seconds, None);
}

#[tokio::test]
async fn tunnels_that_stall_or_flood_are_bounded_and_hold_up_no_command() {
    let guest = Guest::start().await;
    let (listener, port) = listen("127.0.0.1").await;
    let (mut flooded, mut flooder) = connect(&guest, &listener).await;
    let flood = tokio::spawn(async move {
        let (mut bytes, mut sink) = (tokio::io::repeat(1), tokio::io::sink());
        tokio::try_join!(tokio::io::copy(&mut bytes, &mut flooder), tokio::io::copy(&mut flooded, &mut sink))
    });
    assert_eq!(guest.run("echo served").await, "served\n");
    flood.abort();

    let (mut stalled, chunk) = (Vec::new(), vec![0; 1 << 20]);
    while let Ok(tunnel) = guest.agent.connect_to(port).await {
        let server = listener.accept().await.unwrap().0;
        server.writable().await.unwrap();
        server.try_write(&chunk).unwrap();
        stalled.push((tunnel, server));
    }
    // The flood's slot may not be free yet.
    assert!((limits::TUNNELS - 1..=limits::TUNNELS).contains(&stalled.len()), "{}", stalled.len());
    assert_eq!(guest.run("echo served").await, "served\n");
    assert!(guest.peak_mib() < 64, "{} MiB", guest.peak_mib());

    let _last = guest.agent.connect_to(port).await;
    assert_eq!(refusal(&guest.agent, port).await.0, 429);
    // The server stays, and never closes.
    let _server = stalled.pop().map(|(_, server)| server);
    let freed = async { while guest.agent.connect_to(port).await.is_err() {} };
    tokio::time::timeout(PATIENCE, freed).await.expect("a dropped tunnel keeps its slot");
}

#[tokio::test]
async fn the_list_has_the_learners_ports_that_loopback_reaches() {
    let guest = Guest::start().await;
    let [ipv4, ipv6, elsewhere] =
        [listen("127.0.0.1").await, listen("::1").await, listen("127.0.0.53").await];
    let script = "import socket; open('/proc/self/comm', 'w').write('containerd')\n\
                  server = socket.create_server(('127.0.0.1', 0))\n\
                  print(server.getsockname()[1], flush=True); input()";
    let mut python = tokio::process::Command::new("python3");
    python.args(["-c", script]).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
    let mut system = python.spawn().expect("install python3");
    let line = BufReader::new(system.stdout.take().unwrap()).lines().next_line().await.unwrap();

    let ports = guest.agent.ports().await.unwrap();
    assert!(ports.is_sorted() && ports.contains(&ipv4.1) && ports.contains(&ipv6.1), "{ports:?}");
    for port in [elsewhere.1, line.unwrap().parse().unwrap(), guest.address.port()] {
        assert!(!ports.contains(&port), "{port} is in {ports:?}");
    }
    assert_eq!(guest.agent.state().await.unwrap().idle_seconds, None);
}
