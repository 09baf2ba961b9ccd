//! Keystroke echo with 200 real shells open on the sandbox node: through the gateway, and straight to the agent.

use std::time::{Duration, Instant};

use futures::future::join_all;
use futures::{SinkExt, StreamExt};
use labyard_protocol::{Frame, Socket, TerminalQuery, limits};
use labyard_tests::{Cluster, Namespace, Node};
use serde_json::json;
use tokio::time::{sleep, timeout};
use tokio_tungstenite::tungstenite::client::IntoClientRequest;

use crate::{percentile, row, show};

const TERMINALS: usize = 200;
const KEYS: usize = 15;
const ROUNDS: usize = 2;
/// Everybody types at once, at two keys a second on average.
const PAUSE_MILLIS: std::ops::Range<u64> = 0..1000;

pub async fn run() {
    let ns = Cluster::builder(Node::Sandbox).start().await.namespace().await;
    let sessions: Vec<String> = (0..TERMINALS / limits::TERMINALS).map(|index| format!("s{index}")).collect();
    join_all(sessions.iter().map(|name| ns.session(name, json!({})))).await;
    join_all(sessions.iter().map(|name| ns.ready(name))).await;
    let (gateway, token) = (ns.cluster.gateway().await, ns.token("labyard-backend").await);

    let [mut direct, mut relayed] = [const { Vec::new() }; 2];
    for _ in 0..ROUNDS {
        for (times, gateway) in [(&mut direct, None), (&mut relayed, Some((&*gateway, &*token)))] {
            let terminals =
                sessions.iter().flat_map(|session| (0..limits::TERMINALS).map(move |index| (session, index)));
            let sockets =
                join_all(terminals.map(|(session, index)| open(&ns, session, index, gateway))).await;
            let typists =
                sockets.into_iter().zip(0..).map(|(socket, seed)| tokio::spawn(type_keys(socket, seed)));
            times.extend(join_all(typists).await.into_iter().flat_map(Result::unwrap));
        }
    }
    let (direct, relayed) = (percentile(&direct, 99), percentile(&relayed, 99));
    let extra = relayed.saturating_sub(direct);
    let cells =
        [show(relayed), show(direct), format!("+{} ({:.2}x)", show(extra), relayed.div_duration_f64(direct))];
    row("Keystroke echo, 200 terminals, p99", cells);
}

/// Opens a terminal and waits for its shell's prompt.
async fn open(ns: &Namespace, session: &str, index: usize, gateway: Option<(&str, &str)>) -> Socket {
    let writer = Some(format!("{:x}", fastrand::u64(..)));
    let query = TerminalQuery { id: format!("t{index}"), cols: 500, writer, ..TerminalQuery::default() };
    let mut socket = match gateway {
        None => ns.agent(session).await.terminal(&query).await.unwrap(),
        Some((gateway, token)) => {
            let address = gateway.trim_start_matches("http://");
            let url = format!(
                "ws://{address}/v1/namespaces/{}/sessions/{session}/terminal?{}",
                ns.name,
                query.to_query_string()
            );
            let mut request = url.into_client_request().unwrap();
            request.headers_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
            let stream = tokio::net::TcpStream::connect(address).await.unwrap();
            stream.set_nodelay(true).unwrap();
            tokio_tungstenite::client_async(request, stream).await.unwrap().0
        }
    };
    output(&mut socket).await;
    while timeout(Duration::from_secs(2), output(&mut socket)).await.is_ok() {}
    socket
}

async fn output(socket: &mut Socket) {
    while !matches!(Frame::from_message(&socket.next().await.unwrap().unwrap()), Some(Frame::Stdout(_))) {}
}

async fn type_keys(mut socket: Socket, seed: u64) -> Vec<Duration> {
    let (mut random, mut times) = (fastrand::Rng::with_seed(seed), Vec::new());
    for _ in 0..KEYS {
        sleep(Duration::from_millis(random.u64(PAUSE_MILLIS))).await;
        let began = Instant::now();
        socket.send(Frame::Stdin("x".into()).into()).await.unwrap();
        output(&mut socket).await;
        times.push(began.elapsed());
    }
    times
}
