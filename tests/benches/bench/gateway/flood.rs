//! Other learners' checks while one link asks for its session as fast as it can, and heeds no Retry-After.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::future::join_all;
use labyard_api::names;
use reqwest::{Method, RequestBuilder};
use serde_json::Value;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::caller::Caller;
use super::setup::Class;
use super::sized;
use crate::{percentile, ratio, row};

/// Longer than the lease lasts without a renewal. The calm is half before and half after.
const FLOOD: Duration = Duration::from_secs(20);
/// The learners take turns, so each stays well within a session's rate of checks.
const PAUSE: Duration = Duration::from_millis(100);

pub async fn run(class: &Class) {
    let (flooder, others) = class.members.split_first().unwrap();
    let checks =
        others.iter().map(async |member| (class.learner(member).await, member.path("/steps/s1/check")));
    let checks = join_all(checks).await;
    let system = class.ns.cluster.namespace_named(names::SYSTEM_NAMESPACE).await;
    let lease = async || {
        let lease = system.kubectl(["get", "lease", names::OPERATOR, "-o=json"]).await.json();
        assert!(lease["spec"]["holderIdentity"].is_string(), "{lease:#}");
        ["holderIdentity", "leaseTransitions", "acquireTime"].map(|field| lease["spec"][field].clone())
    };
    let held: [Value; 3] = lease().await;

    let mut calm = time_checks(&checks, FLOOD / 2).await;
    let (connections, replies) = (sized(1000), Arc::<Mutex<BTreeMap<u16, u64>>>::default());
    let (link, mut flood) = (class.learner(flooder).await.apart(), JoinSet::new());
    for _ in 0..connections {
        let (link, path, replies) = (link.clone(), flooder.path(""), replies.clone());
        flood.spawn(async move {
            loop {
                let status = status(link.request(Method::GET, &path)).await;
                *replies.lock().unwrap().entry(status).or_default() += 1;
            }
        });
    }
    let flooded = time_checks(&checks, FLOOD).await;
    flood.shutdown().await;
    drop(link);
    calm.extend(time_checks(&checks, FLOOD / 2).await);

    let times = |checks: &[(Duration, u16)]| Vec::from_iter(checks.iter().map(|(time, _)| *time));
    for (label, percent) in [("median", 50), ("p99", 99)] {
        let figure =
            format!("Another learner's check, while one link floods from {connections} connections, {label}");
        ratio(&figure, percentile(&times(&flooded), percent), percentile(&times(&calm), percent));
    }
    let failed = |checks: &[(Duration, u16)]| {
        format!("{} of {}", checks.iter().filter(|(_, status)| *status != 200).count(), checks.len())
    };
    row("Those checks that failed", [failed(&flooded), failed(&calm), "-".into()]);

    let mut replies = replies.lock().unwrap().clone();
    let [refused, served] = [429, 200].map(|status| replies.remove(&status).unwrap_or_default());
    let cells =
        [refused.to_string(), format!("{served} served"), format!("{} other", replies.values().sum::<u64>())];
    row("The flood's requests that got 429", cells);
    // A leader that steps down and wins again leaves the lease as it was, but says so in its log.
    let is_kept =
        lease().await == held && class.ns.cluster.log("operator").matches("elected leader").count() == 1;
    row("The operator's lease", [if is_kept { "kept" } else { "LOST" }.into(), "-".into(), "-".into()]);
}

async fn time_checks(checks: &[(Caller, String)], period: Duration) -> Vec<(Duration, u16)> {
    let (end, mut results) = (Instant::now() + period, Vec::new());
    for (learner, path) in checks.iter().cycle().take_while(|_| Instant::now() < end) {
        let began = Instant::now();
        let status = status(learner.request(Method::POST, path)).await;
        results.push((began.elapsed(), status));
        sleep(PAUSE).await;
    }
    results
}

/// Reads the whole reply, so that its connection is used again. 0 stands for no reply.
async fn status(request: RequestBuilder) -> u16 {
    let Ok(reply) = request.send().await else { return 0 };
    let status = reply.status().as_u16();
    reply.bytes().await.map_or(0, |_| status)
}
