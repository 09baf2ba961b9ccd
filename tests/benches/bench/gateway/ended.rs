//! A warm start through the gateway in a namespace with many ended sessions, and in one with none.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use kube::ResourceExt;
use labyard_api::{LabSession, Phase, names};
use labyard_tests::{Cluster, Namespace, Node, text};
use serde_json::json;
use tokio::time::sleep;

use super::caller::Caller;
use super::setup::{self, LAB};
use super::sized;
use crate::{percentile, ratio};

const STARTS: usize = 20;
/// Ended sessions of each user, those who start again included.
const EACH: usize = 10;
/// For the pool to replace its spare, so that this slows neither side's start.
const PAUSE: Duration = Duration::from_millis(400);

fn user(number: usize) -> String {
    format!("learner{number}@example.com")
}

/// Under the names that the gateway would have given them, so that a new start has to pass over those.
fn ended_sessions(number: usize) -> Vec<LabSession> {
    let (user, mut taken) = (user(number), HashSet::new());
    let spec = json!({"lab": LAB, "user": user, "state": "Ended"});
    let session = |_| {
        let mut session = LabSession::new(
            &names::session(LAB, &user, &taken),
            serde_json::from_value(spec.clone()).unwrap(),
        );
        session.labels_mut().insert(names::MANAGED_BY.into(), names::MANAGER.into());
        taken.insert(session.name_any());
        session
    };
    (0..EACH).map(session).collect()
}

pub async fn run() {
    let cluster = Cluster::builder(Node::Simulated).start().await;
    let sides = [cluster.namespace().await, cluster.namespace().await];
    let mut backends = Vec::new();
    for ns in &sides {
        setup::lab(ns).await;
        ns.resource("LabPool", "pool", json!({"size": 5})).await;
        backends.push(Caller::with_role(ns, "labyard-backend").await);
    }
    let ended: Vec<_> = (0..(sized(10_000) / EACH).max(STARTS + 1)).flat_map(ended_sessions).collect();
    setup::create_all(&sides[0], &ended, Phase::Ended).await;
    setup::settle(&sides[0]).await;

    let mut times = [const { Vec::new() }; 2];
    for number in 0..=STARTS {
        for side in [number % 2, 1 - number % 2] {
            let took = start(&sides[side], &backends[side], &user(number)).await;
            // The first has its token reviewed too.
            times[side].extend((number > 0).then_some(took));
        }
    }
    for (label, percent) in [("median", 50), ("p90", 90)] {
        let figure = format!("A start, with {} ended sessions in the namespace, {label}", ended.len());
        ratio(&figure, percentile(&times[0], percent), percentile(&times[1], percent));
    }
}

async fn start(ns: &Namespace, backend: &Caller, user: &str) -> Duration {
    sleep(PAUSE).await;
    ns.wait("LabPool", "pool", |pool| pool["status"]["ready"] == pool["spec"]["size"]).await;
    let began = Instant::now();
    let session = backend.post("sessions?wait=120", json!({"lab": LAB, "user": user})).await;
    let took = began.elapsed();
    assert_eq!(session["ready"], true, "{session:#}");
    assert_eq!(ns.get("LabSession", text(&session, "/name")).await.unwrap()["status"]["start"], "Warm");
    took
}
