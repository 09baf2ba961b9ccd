//! An operator that the test runs itself, behind a relay that can delay, cut and count its API requests.

use std::convert::Infallible;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::json;
use tokio::process::Child;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until};

use crate::Cluster;

/// What the relay does to requests, from now on.
#[derive(Clone, Default)]
pub struct Faults {
    pub watch_lag: Duration,
    pub write_delay: Duration,
    pub refuse_watches: bool,
    /// Writes whose path has this text reach the API server, but their replies never come back.
    pub swallow_replies: Option<&'static str>,
    /// These writes, as `METHOD /path`, get the answer that a full Service range gives, which is a 500.
    pub fail_writes: Vec<String>,
}

struct Shared {
    upstream: kube::Client,
    faults: Mutex<Faults>,
    writes: Mutex<Vec<String>>,
    cuts: watch::Sender<u32>,
}

pub struct RelayedOperator {
    cluster: Cluster,
    shared: Arc<Shared>,
    args: Vec<OsString>,
    kubeconfig: std::path::PathBuf,
    process: Option<Child>,
}

fn split(pid: i32, file: &str) -> Vec<OsString> {
    let bytes = std::fs::read(format!("/proc/{pid}/{file}")).unwrap();
    bytes
        .split(|byte| *byte == 0)
        .filter(|part| !part.is_empty())
        .map(|part| OsString::from_vec(part.into()))
        .collect()
}

impl RelayedOperator {
    /// Replaces a private cluster's operator with one that has the same arguments and permissions.
    pub async fn take_over(cluster: &Cluster) -> Self {
        let pid = cluster.pid("operator").await.unwrap();
        let args = split(pid, "cmdline");
        let environment = split(pid, "environ");
        let own = environment.iter().find_map(|entry| entry.to_str()?.strip_prefix("KUBECONFIG=")).unwrap();
        cluster.kill("operator").await;

        drop(cluster.client().await);
        let options = KubeConfigOptions::default();
        let mut config = kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(own).unwrap(), &options)
            .await
            .unwrap();
        config.proxy_url = None;
        let shared = Arc::new(Shared {
            upstream: config.try_into().unwrap(),
            faults: Mutex::default(),
            writes: Mutex::default(),
            cuts: watch::Sender::new(0),
        });
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = format!("http://{}", listener.local_addr().unwrap());
        let listener = axum::serve::ListenerExt::tap_io(listener, |stream| stream.set_nodelay(true).unwrap());
        tokio::spawn(
            axum::serve(listener, axum::Router::new().fallback(relay).with_state(shared.clone()))
                .into_future(),
        );

        let kubeconfig = cluster.home().join("relayed.kubeconfig");
        let text = json!({
            "current-context": "relay",
            "clusters": [{"name": "relay", "cluster": {"server": server}}],
            "contexts": [{"name": "relay", "context": {"cluster": "relay"}}],
        });
        std::fs::write(&kubeconfig, text.to_string()).unwrap();
        let mut operator = Self { cluster: cluster.clone(), shared, args, kubeconfig, process: None };
        operator.start();
        operator
    }

    pub fn start(&mut self) {
        let log = std::fs::File::options()
            .append(true)
            .open(self.cluster.home().join("logs/operator.log"))
            .unwrap();
        let command =
            self.cluster.command(&self.args[0]).args(&self.args[1..]).env("KUBECONFIG", &self.kubeconfig);
        let mut command = command.into_inner();
        self.process = Some(
            command
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(log)
                .kill_on_drop(true)
                .spawn()
                .unwrap(),
        );
    }

    pub async fn kill(&mut self) {
        self.process.take().unwrap().kill().await.unwrap();
    }

    pub fn set(&self, faults: Faults) {
        *self.shared.faults.lock().unwrap() = faults;
    }

    /// Breaks every open watch in mid-stream.
    pub fn cut(&self) {
        self.shared.cuts.send_modify(|cuts| *cuts += 1);
    }

    /// The writes since the last call, the lease's aside, as `METHOD /path`.
    pub fn take_writes(&self) -> Vec<String> {
        std::mem::take(&mut self.shared.writes.lock().unwrap())
    }
}

async fn relay(State(shared): State<Arc<Shared>>, request: Request) -> Result<Response, Infallible> {
    let faults = shared.faults.lock().unwrap().clone();
    let (mut head, body) = request.into_parts();
    let path = head.uri.path().to_owned();
    let is_watch = head.uri.query().is_some_and(|query| query.contains("watch=true"));
    let is_write = head.method != Method::GET && !path.contains("/leases");
    if is_watch && faults.refuse_watches {
        return Ok(StatusCode::BAD_GATEWAY.into_response());
    }
    let Ok(body) = axum::body::to_bytes(body, usize::MAX).await else {
        return Ok(StatusCode::BAD_REQUEST.into_response());
    };
    let line = format!("{} {path}", head.method);
    if is_write && faults.fail_writes.contains(&line) {
        let message = "Internal error occurred: failed to allocate a serviceIP: range is full";
        let status = json!({"kind": "Status", "status": "Failure", "reason": "InternalError", "code": 500, "message": message});
        return Ok((StatusCode::INTERNAL_SERVER_ERROR, status.to_string()).into_response());
    }
    if is_write {
        sleep(faults.write_delay).await;
    }
    head.headers.remove(header::HOST);
    let Ok(reply) = shared.upstream.send(Request::from_parts(head, body.into())).await else {
        return Ok(StatusCode::BAD_GATEWAY.into_response());
    };
    if is_write {
        shared.writes.lock().unwrap().push(line);
        if faults.swallow_replies.is_some_and(|text| path.contains(text)) {
            std::future::pending::<()>().await;
        }
    }
    Ok(reply.map(|body| if is_watch { lagging(shared, Body::new(body)) } else { Body::new(body) }))
}

fn lagging(shared: Arc<Shared>, body: Body) -> Body {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let mut cuts = shared.cuts.subscribe();
    tokio::spawn(async move {
        let mut chunks = body.into_data_stream();
        loop {
            let chunk = tokio::select! {
                chunk = chunks.next() => chunk,
                _ = cuts.changed() => Some(Err(axum::Error::new("cut"))),
                () = sender.closed() => None,
            };
            let Some(chunk) = chunk else { return };
            sender.send((Instant::now() + shared.faults.lock().unwrap().watch_lag, chunk)).ok();
        }
    });
    Body::from_stream(futures::stream::poll_fn(move |context| receiver.poll_recv(context)).then(
        async |(due, chunk)| {
            sleep_until(due).await;
            chunk
        },
    ))
}
