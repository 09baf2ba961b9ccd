//! Time in which the operator or the API server is away is never held against a learner.
//!
//! Each test of time here is a lower bound, which a slow machine cannot break.

use std::time::Duration;

use futures::FutureExt;
use jiff::{SignedDuration, Timestamp};
use labyard_tests::{
    Cluster, Namespace, Node, RelayedOperator, concurrently, condition, eventually, faulty, text, time,
};
use serde_json::{Value, json};
use tokio::time::sleep;

const WARNING: Duration = Duration::from_secs(10);
const START_DEADLINE: Duration = Duration::from_secs(25);
/// The time that each session has left just before an outage.
const LEFT: Duration = Duration::from_secs(15);
/// Longer than the start deadline, and long enough to be added to a `ttl`.
const LONG: Duration = Duration::from_secs(32);
/// On either side of the 10 s for which a leader carries on without renewing its lease.
const PAST_GRACE: Duration = Duration::from_secs(14);
const WITHIN_GRACE: Duration = Duration::from_secs(8);
/// A stored time loses its fraction.
const ROUNDING: Duration = Duration::from_secs(1);

/// The operator could do nothing from `began` to `ended`, and perhaps for a little longer.
#[derive(Clone, Copy)]
struct Outage {
    began: Timestamp,
    ended: Timestamp,
}

#[tokio::test(flavor = "multi_thread")]
async fn an_outage_costs_learners_nothing() {
    let killed = async {
        let cluster = start().await;
        let mut operator = RelayedOperator::take_over(&cluster).await;
        a_long_outage("killed", &cluster, async |meanwhile| {
            operator.kill().await;
            let outage = meanwhile.await;
            operator.start();
            outage
        })
        .await;
    };
    let frozen = async {
        let cluster = start().await;
        a_long_outage("frozen", &cluster, async |meanwhile| {
            let _frozen = cluster.freeze("operator").await;
            meanwhile.await
        })
        .await;
    };
    let short = async {
        let cluster = start().await;
        a_short_freeze(&cluster, "kube-apiserver", PAST_GRACE).await;
        a_short_freeze(&cluster, "operator", WITHIN_GRACE).await;
    };
    concurrently([killed.boxed_local(), frozen.boxed_local(), short.boxed_local()]).await;
}

async fn start() -> Cluster {
    let config = format!("{{expiryWarning: {WARNING:?}, startDeadline: {START_DEADLINE:?}}}");
    Cluster::builder(Node::Simulated).config(&config).start().await
}

async fn a_short_freeze(cluster: &Cluster, process: &str, length: Duration) {
    let ns = cluster.namespace().await;
    start_sessions(&ns, &["idle", "ttl"]).await;
    let due = set_limits(&ns).await;
    sleep(Timestamp::now().duration_until(due - length / 2).try_into().unwrap_or_default()).await;
    let outage = {
        let _frozen = cluster.freeze(process).await;
        lasting(length, async {}).await
    };
    let label = format!("{process} frozen briefly");
    concurrently([
        ends_no_sooner(&ns, &label, "idle", "IdleTimeout", outage.ended + LEFT).boxed_local(),
        ends_no_sooner(&ns, &label, "ttl", "Expired", outage.ended + WARNING).boxed_local(),
    ])
    .await;
}

/// `interrupt` takes the operator away for as long as the future that it is given runs.
async fn a_long_outage(
    label: &str,
    cluster: &Cluster,
    interrupt: impl AsyncFnOnce(futures::future::LocalBoxFuture<'_, Outage>) -> Outage,
) {
    let ns = cluster.namespace().await;
    ns.resource("Lab", "intro", json!({})).await;
    let member = |class| labyard_api::names::session(class, "ada", &Default::default());
    let (timetabled, dismissed) = (member("timetabled"), member("dismissed"));
    for class in ["timetabled", "dismissed"] {
        ns.resource("LabClass", class, json!({"lab": "intro", "members": [{"user": "ada"}]})).await;
    }
    ns.session("hour", json!({"ttl": "1h"})).await;
    start_sessions(&ns, &["idle", "ttl"]).await;
    ns.ready(&timetabled).await;
    ns.ready(&dismissed).await;
    let hour = time(&ns.ready("hour").await, "expiresAt");
    ns.session("hung", faulty("hang-docker")).await;
    let hung = ns.wait("LabSession", "hung", |session| session["status"]["phase"] == "Provisioning").await;

    // With the node held up, these two starts are sure to be under way when the outage begins.
    let node = cluster.freeze("node").await;
    ns.session("starting", json!({})).await;
    ns.resource("LabPool", "pool", json!({"size": 1, "machine": {"cpu": 3}})).await;
    let vms = eventually("both VMs", async || {
        let mut owners = ns.vms_by_owner().await;
        owners.remove("LabSession/starting").zip(owners.remove("LabPool/pool"))
    })
    .await;
    ns.patch("LabClass", "timetabled", json!({"spec": {"endsAt": Timestamp::now() + LEFT}})).await;
    let due = set_limits(&ns).await;
    let meanwhile = async {
        drop(node);
        ns.labyard(["class", "end", "dismissed", "--yes"]).await.success();
    };
    let outage = interrupt(lasting(LONG, meanwhile).boxed_local()).await;

    let classes = async {
        ends_no_sooner(&ns, label, &timetabled, "Ended", outage.ended + WARNING).await;
        let ended_at = async |name| time(&ns.reason("LabSession", name, "Ended").await, "endedAt");
        assert!(ended_at(&dismissed).await < ended_at(&timetabled).await, "{label}: `class end` was put off");
    };
    concurrently([
        ends_no_sooner(&ns, label, "idle", "IdleTimeout", outage.ended + LEFT).boxed_local(),
        ends_no_sooner(&ns, label, "ttl", "Expired", (due + LONG).max(outage.ended + WARNING)).boxed_local(),
        classes.boxed_local(),
        the_outage_is_added_once(&ns, label, hour, outage).boxed_local(),
        healthy_starts_keep_their_vms(&ns, label, vms).boxed_local(),
        a_start_gets_its_whole_deadline_again(&ns, label, text(&hung, "/status/vmName"), outage)
            .boxed_local(),
    ])
    .await;
}

async fn lasting(length: Duration, meanwhile: impl Future<Output = ()>) -> Outage {
    let began = Timestamp::now();
    tokio::join!(sleep(length), meanwhile);
    Outage { began, ended: Timestamp::now() }
}

async fn start_sessions(ns: &Namespace, names: &[&str]) {
    for name in names {
        ns.session(name, json!({})).await;
    }
    for name in names {
        ns.ready(name).await;
    }
}

/// Leaves the sessions `idle` and `ttl` with [`LEFT`], however long they took to start. Gives the expiry of `ttl`.
async fn set_limits(ns: &Namespace) -> Timestamp {
    let used = Timestamp::now().duration_since(time(&ns.ready("ttl").await, "readyAt")).as_secs();
    ns.patch(
        "LabSession",
        "ttl",
        json!({"spec": {"ttl": format!("{}s", used + LEFT.as_secs().cast_signed())}}),
    )
    .await;
    ns.patch("LabSession", "idle", json!({"spec": {"idleTimeout": format!("{LEFT:?}")}})).await;
    let expires = |session: &Value| session["status"]["expiresAt"].is_string();
    ns.wait("LabSession", "idle", expires).await;
    time(&ns.wait("LabSession", "ttl", expires).await, "expiresAt")
}

async fn ends_no_sooner(ns: &Namespace, label: &str, name: &str, reason: &str, earliest: Timestamp) {
    let session = ns.wait("LabSession", name, |session| session["status"]["phase"] == "Ended").await;
    let ended = time(&session, "endedAt");
    assert!(ended + ROUNDING >= earliest, "{label}: {name} ended at {ended}, before {earliest}");
    assert_eq!(condition(&session, "Ready")["reason"], reason, "{label}: {name}");
}

async fn the_outage_is_added_once(ns: &Namespace, label: &str, shown: Timestamp, outage: Outage) {
    let is_credited = |session: &Value| session["status"]["creditedUntil"].is_string();
    ns.wait("LabSession", "hour", is_credited).await;
    // Another reconcile, which must add nothing.
    let edited = ns.patch("LabSession", "hour", json!({"spec": {"drift": {"policy": "Report"}}})).await;
    let is_current =
        |session: &Value| session["status"]["observedGeneration"] == edited["metadata"]["generation"];
    let session = ns.wait("LabSession", "hour", is_current).await;

    let added = time(&session, "expiresAt").duration_since(shown);
    let least = outage.ended.duration_since(outage.began + ROUNDING);
    // The outage counts from the lease's last renewal, which may be as old as its grace.
    let most = time(&session, "creditedUntil").duration_since(outage.began) + SignedDuration::from_secs(12);
    assert!((least..=most).contains(&added), "{label}: {added:#} was added, and not {least:#} to {most:#}");
}

async fn healthy_starts_keep_their_vms(ns: &Namespace, label: &str, vms: (Vec<String>, Vec<String>)) {
    ns.ready("starting").await;
    ns.wait("LabPool", "pool", |pool| pool["status"]["ready"] == 1).await;
    let owners = ns.vms_by_owner().await;
    assert_eq!((&owners["LabSession/starting"], &owners["LabPool/pool"]), (&vms.0, &vms.1), "{label}");
}

async fn a_start_gets_its_whole_deadline_again(ns: &Namespace, label: &str, vm: &str, outage: Outage) {
    let is_cut_short = async || {
        let session = ns.get("LabSession", "hung").await.unwrap();
        session["status"]["phase"] == "Failed" || ns.get("NetworkPolicy", vm).await.is_none()
    };
    let seen = eventually("the deadline", async || is_cut_short().await.then(Timestamp::now)).await;
    let earliest = outage.ended + START_DEADLINE;
    assert!(seen + ROUNDING >= earliest, "{label}: a start or its egress ended by {seen}, before {earliest}");
    ns.reason("LabSession", "hung", "StartDeadlineExceeded").await;
}
