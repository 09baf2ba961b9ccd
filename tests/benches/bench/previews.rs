//! A web server on the sandbox node: through the gateway's preview, and through a tunnel straight to the agent.

use std::time::{Duration, Instant};

use axum::body::Body;
use axum::http::Request;
use http_body_util::BodyExt;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use labyard_tests::{Cluster, Node, Preview, text};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use crate::{percentile, row, show};

const PORT: u16 = 3000;
/// The two ways take turns, so that both meet the same noise. All rounds together stay within a session's burst.
const ROUNDS: usize = 4;
const SMALL_REQUESTS: usize = 500;
const LARGE_MEBIBYTES: usize = 128;

/// One kept-alive connection, and what was measured on it.
struct Way {
    sender: SendRequest<Body>,
    small: Vec<Duration>,
    large: Duration,
}

pub async fn run() {
    let ns = Cluster::builder(Node::Sandbox).start().await.namespace().await;
    ns.session("app", json!({})).await;
    ns.serve_app("app").await;
    let route =
        format!("{}/v1/namespaces/{}/sessions/app/ports/{PORT}/preview", ns.cluster.gateway().await, ns.name);
    let ask = reqwest::Client::builder().no_proxy().build().unwrap().post(route).json(&json!({}));
    let offer: Value =
        ask.bearer_auth(ns.token("labyard-backend").await).send().await.unwrap().json().await.unwrap();
    let preview = Preview::open(text(&offer, "/url")).await;

    let to_gateway = TcpStream::connect(preview.root.trim_start_matches("http://")).await.unwrap();
    to_gateway.set_nodelay(true).unwrap();
    let to_agent = ns.agent("app").await.connect_to(PORT).await.unwrap();
    let mut ways = [Way::over(to_gateway).await, Way::over(to_agent).await];
    for _ in 0..ROUNDS {
        for way in &mut ways {
            for _ in 0..SMALL_REQUESTS {
                let time = way.get(&preview, "/module.js").await;
                way.small.push(time);
            }
            let time = way.get(&preview, &format!("/flood?mebibytes={LARGE_MEBIBYTES}")).await;
            way.large += time;
        }
    }

    let [ours, direct] = ways.each_ref().map(|way| percentile(&way.small, 99));
    row(
        "Preview, small request, p99",
        [show(ours), show(direct), format!("+{}", show(ours.saturating_sub(direct)))],
    );
    let [ours, direct] = ways.map(|way| (ROUNDS * LARGE_MEBIBYTES) as f64 / way.large.as_secs_f64());
    row(
        "Preview, large body",
        [format!("{ours:.0} MiB/s"), format!("{direct:.0} MiB/s"), format!("{:.2}x", ours / direct)],
    );
}

impl Way {
    async fn over(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> Self {
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await.unwrap();
        tokio::spawn(connection);
        Self { sender, small: Vec::new(), large: Duration::ZERO }
    }

    /// The time to the reply's last byte.
    async fn get(&mut self, preview: &Preview, path: &str) -> Duration {
        let request = Request::get(path).header("host", &preview.host).header("cookie", &preview.cookie);
        self.sender.ready().await.unwrap();
        let began = Instant::now();
        let mut reply = self.sender.send_request(request.body(Body::empty()).unwrap()).await.unwrap();
        assert_eq!(reply.status(), 200);
        while reply.frame().await.transpose().unwrap().is_some() {}
        began.elapsed()
    }
}
