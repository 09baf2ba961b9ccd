//! The control plane: a real API server, the real operator and the simulated node.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::future::join_all;
use futures::{StreamExt, stream};
use kube::runtime::{WatchStreamExt, watcher};
use labyard_tests::{Cluster, Namespace, Node, eventually_within, text};
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio::time::sleep;

use crate::bare::{self, Bare};
use crate::{percentile, ratio, row};

const BATCH: usize = 100;
const SERIAL_ROUNDS: usize = 3;
const RUSH_ROUNDS: usize = 5;
/// Cold starts under way at once. More gains neither side anything.
const IN_FLIGHT: usize = 64;
const PATIENCE: Duration = Duration::from_secs(900);

/// Creates sessions and sees them turn Ready through a watch, as a backend would.
struct Starter {
    waiting: Arc<Mutex<HashMap<String, oneshot::Sender<Value>>>>,
}

impl Starter {
    fn new(ns: &Namespace) -> Self {
        let waiting = Arc::<Mutex<HashMap<String, oneshot::Sender<Value>>>>::default();
        let sessions =
            watcher(ns.dynamic("LabSession"), Default::default()).default_backoff().applied_objects();
        let shared = waiting.clone();
        tokio::spawn(sessions.for_each(move |session| {
            let ready = session.ok().filter(|session| session.data["status"]["phase"] == "Ready");
            if let Some((waiter, session)) = ready.and_then(|found| {
                Some((shared.lock().unwrap().remove(found.metadata.name.as_ref()?)?, found))
            }) {
                waiter.send(session.data).ok();
            }
            std::future::ready(())
        }));
        Self { waiting }
    }

    async fn time(&self, name: &str, start: impl Future) -> (Duration, Value) {
        let (sender, receiver) = oneshot::channel();
        self.waiting.lock().unwrap().insert(name.to_owned(), sender);
        let began = Instant::now();
        let seen = async { (receiver.await.unwrap(), began.elapsed()) };
        let (_, (session, took)) =
            tokio::time::timeout(PATIENCE, async { tokio::join!(start, seen) }).await.expect(name);
        (took, session)
    }
}

struct Rig {
    ns: Namespace,
    starter: Starter,
    bare: Bare,
    bare_starter: Starter,
}

impl Rig {
    async fn start() -> Self {
        let cluster =
            Cluster::builder(Node::Simulated).config("{namespaces: [default], poolBurst: 50}").start().await;
        let ns = cluster.default_namespace().await;
        ns.session("first", json!({})).await;
        let bare = Bare::new(cluster.namespace().await, ns.ready("first").await["status"].take()).await;
        Self { starter: Starter::new(&ns), bare_starter: Starter::new(&bare.ns), ns, bare }
    }

    async fn ours(&self, name: String) -> (Duration, Value) {
        self.starter.time(&name, bare::create(&self.ns, &bare::session(&name))).await
    }

    async fn bare_warm(&self, name: String, spare: &Value) -> Duration {
        self.bare_starter.time(&name, self.bare.start_warm(&name, spare)).await.0
    }

    /// Sessions a second, and API writes for each, the node's and the creation included.
    async fn cold(&self, numbers: Range<usize>, is_bare: bool) -> (f64, f64) {
        let (count, writes, began) = (numbers.len() as f64, self.writes().await, Instant::now());
        let start = async |name: String| match is_bare {
            true => drop(self.bare_starter.time(&name, self.bare.start_cold(&name)).await),
            false => drop(self.ours(name).await),
        };
        stream::iter(numbers).for_each_concurrent(IN_FLIGHT, |number| start(format!("cold-{number}"))).await;
        let rate = count / began.elapsed().as_secs_f64();
        self.settle().await;
        (rate, (self.writes().await - writes) / count)
    }

    /// Every write that the API server has been asked for, the leases' aside.
    async fn writes(&self) -> f64 {
        let request = axum::http::Request::get("/metrics").body(Vec::new()).unwrap();
        let metrics = self.ns.client.request_text(request).await.unwrap();
        let is_write = |line: &&str| {
            let has_verb = ["POST", "PUT", "PATCH", "APPLY", "DELETE"]
                .iter()
                .any(|verb| line.contains(&format!("verb=\"{verb}\"")));
            line.starts_with("apiserver_request_total{") && has_verb && !line.contains("resource=\"leases\"")
        };
        metrics
            .lines()
            .filter(is_write)
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }

    /// Waits for what trails a start, such as Events, so that it is counted and slows nothing else.
    async fn settle(&self) {
        let is_quiet = async || {
            let before = self.writes().await;
            sleep(Duration::from_secs(1)).await;
            (self.writes().await == before).then_some(())
        };
        eventually_within(PATIENCE, "the writes to stop", is_quiet).await;
    }

    async fn operator_megabytes(&self, field: &str) -> f64 {
        let status = std::fs::read_to_string(format!(
            "/proc/{}/status",
            self.ns.cluster.pid("operator").await.unwrap()
        ))
        .unwrap();
        let kibibytes = status
            .lines()
            .find_map(|line| line.strip_prefix(field))
            .unwrap()
            .trim_matches([' ', '\t', ':', 'k', 'B']);
        kibibytes.parse::<f64>().unwrap() * 1024.0 / 1e6
    }
}

/// The pool stays at its size, so that it refills behind the starts as it would in use.
pub async fn warm() {
    let rig = Rig::start().await;
    rig.ns.resource("LabPool", "pool", json!({"size": BATCH})).await;
    rig.cold(0..BATCH, true).await;
    // The operator's spares have no managedFields, which makes a claim cheaper.
    for spare in rig.bare.ns.list("VirtualMachine").await {
        let untracked = json!({"metadata": {"managedFields": [{}]}});
        rig.bare.ns.patch("VirtualMachine", text(&spare, "/metadata/name"), untracked).await;
    }
    let [mut serial, mut rush, mut bare_serial, mut bare_rush] = [const { Vec::new() }; 4];
    let mut given = Vec::new();
    for round in 0..SERIAL_ROUNDS + RUSH_ROUNDS {
        let name = |index: usize| format!("warm-{round}-{index}");
        rig.settle().await;
        rig.ns.wait("LabPool", "pool", |pool| pool["status"]["ready"] == BATCH).await;
        rig.settle().await;
        let spares = rig.bare.ns.list("VirtualMachine").await;
        let bare_starts = spares.iter().enumerate().map(|(index, spare)| rig.bare_warm(name(index), spare));
        let starts = (0..BATCH).map(|index| rig.ours(name(index)));
        let sessions: Vec<_> = if round < SERIAL_ROUNDS {
            bare_serial.extend(stream::iter(bare_starts).buffered(1).collect::<Vec<_>>().await);
            stream::iter(starts).buffered(1).collect().await
        } else {
            bare_rush.extend(join_all(bare_starts).await);
            join_all(starts).await
        };
        for (took, session) in sessions {
            assert_eq!(session["status"]["start"], "Warm");
            given.push(text(&session, "/status/vmName").to_owned());
            if round < SERIAL_ROUNDS { &mut serial } else { &mut rush }.push(took);
        }
    }
    for (label, percent) in [("median", 50), ("p99", 99)] {
        ratio(
            &format!("Warm start, one at a time, {label}"),
            percentile(&serial, percent),
            percentile(&bare_serial, percent),
        );
    }
    ratio("100 warm starts at once, p90", percentile(&rush, 90), percentile(&bare_rush, 90));
    let rounds = rush.chunks(BATCH).zip(bare_rush.chunks(BATCH));
    let rounds = rounds.map(|(ours, bare)| (percentile(ours, 90), percentile(bare, 90)));
    let slowness = |(ours, bare): &(Duration, Duration)| ours.div_duration_f64(*bare);
    let (ours, bare) = rounds.max_by(|a, b| slowness(a).total_cmp(&slowness(b))).unwrap();
    ratio(&format!("The same, in the worst of {RUSH_ROUNDS} rounds"), ours, bare);
    let twice = given.len() - given.iter().collect::<HashSet<_>>().len();
    row(&format!("VMs given twice, of {}", given.len()), [twice.to_string(), "-".into(), "-".into()]);
}

pub async fn scale() {
    let rig = Rig::start().await;
    let idle = rig.operator_megabytes("VmRSS").await;
    // In halves, mirrored, so that neither side has the fuller API server throughout.
    let bare_first = rig.cold(0..500, true).await;
    let first = rig.cold(1..501, false).await;
    let at_500 = rig.operator_megabytes("VmRSS").await;
    let second = rig.cold(501..1001, false).await;
    let bare_second = rig.cold(500..1000, true).await;
    let whole = |a: (f64, f64), b: (f64, f64)| (2.0 / (1.0 / a.0 + 1.0 / b.0), (a.1 + b.1) / 2.0);
    let ((rate, writes), (bare_rate, bare_writes)) = (whole(first, second), whole(bare_first, bare_second));
    let cells =
        [format!("{rate:.1}/s"), format!("{bare_rate:.1}/s"), format!("{:.0}%", 100.0 * rate / bare_rate)];
    row("1,000 cold starts", cells);
    println!(
        "| API writes for each, the node's included | {writes:.1} | {bare_writes:.1} | {:.2}x |",
        writes / bare_writes
    );

    rig.cold(1001..5000, false).await;
    let at_5000 = rig.operator_megabytes("VmHWM").await;
    let megabytes = |amount: f64| format!("{amount:.0} MB");
    println!(
        "| Operator memory, 500 sessions | {} | {} with one | {:.1}x |",
        megabytes(at_500),
        megabytes(idle),
        at_500 / idle
    );
    let growth = (at_5000 - idle) / (at_500 - idle);
    let cells = [
        megabytes(at_5000),
        format!("{} with one", megabytes(idle)),
        format!("{growth:.1}x the growth to 500"),
    ];
    row("Operator memory, peak with 5,000", cells);

    let before = rig.writes().await;
    sleep(Duration::from_secs(60)).await;
    let at_rest = rig.writes().await - before;
    row("API writes in a minute at rest, with 5,000", [at_rest.to_string(), "0".into(), "-".into()]);
}
