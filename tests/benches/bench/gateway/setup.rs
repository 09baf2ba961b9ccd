//! Labs, classes and sessions for the parts to measure, made in as few writes as real ones can be.

use std::collections::HashSet;
use std::future::ready;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use kube::ResourceExt;
use kube::runtime::{WatchStreamExt, watcher};
use labyard_api::{LabClass, LabSession, Phase, members, names};
use labyard_tests::{Cluster, Namespace, Node, eventually};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::caller::Caller;

pub const LAB: &str = "lab";
pub const CLASS: &str = "classes/hall";
/// Sessions that are on their way to their phase at once.
const IN_FLIGHT: usize = 64;

/// Ten steps, each of which passes.
pub async fn lab(ns: &Namespace) {
    let step =
        |number| json!({"id": format!("s{number}"), "title": "A step", "task": "Do it.", "check": "true"});
    ns.resource("Lab", LAB, json!({"title": "A lab", "steps": Vec::from_iter((1..=10).map(step))})).await;
}

/// Creates the sessions, and waits until the operator has brought each to `phase`.
pub async fn create_all(ns: &Namespace, sessions: &[LabSession], phase: Phase) {
    let (api, began) = (ns.api::<LabSession>(), Instant::now());
    let (counter, count) = watch::channel(0);
    let mut arrived = HashSet::new();
    let changes = watcher(api.clone(), Default::default()).default_backoff().applied_objects();
    let watching = tokio::spawn(changes.for_each(move |session| {
        if let Ok(session) = session
            && session.status.as_ref().is_some_and(|status| status.phase == Some(phase))
            && arrived.insert(session.name_any())
        {
            counter.send_replace(arrived.len());
        }
        ready(())
    }));
    let until = async |wanted: usize| {
        let mut count = count.clone();
        let reached = timeout(Duration::from_secs(300), count.wait_for(|count| *count >= wanted)).await;
        assert!(reached.is_ok(), "sessions have stopped becoming {phase:?}");
    };
    let create = async |(index, session): (usize, &LabSession)| {
        until((index + 1).saturating_sub(IN_FLIGHT)).await;
        api.create(&Default::default(), session).await.unwrap();
    };
    stream::iter(sessions.iter().enumerate()).for_each_concurrent(16, create).await;
    until(sessions.len()).await;
    watching.abort();
    eprintln!("{} sessions were {phase:?} after {:.0?}", sessions.len(), began.elapsed());
}

/// The requests for resources that the API server has finished and that `wanted` picks by their line of
/// `/metrics`. Leases and the API server's own endpoints are left out, since their requests never stop.
pub async fn api_requests(ns: &Namespace, wanted: impl Fn(&str) -> bool) -> u64 {
    let request = axum::http::Request::get("/metrics").body(Vec::new()).unwrap();
    let metrics = ns.client.request_text(request).await.unwrap();
    let others = ["", "leases", "endpoints", "endpointslices"].map(|name| format!(",resource=\"{name}\""));
    let is_other = |line: &str| others.iter().any(|other| line.contains(other));
    let lines = metrics.lines().filter(|line| line.starts_with("apiserver_request_total{"));
    let counts = lines.filter(|line| !is_other(line) && wanted(line));
    counts.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap() as u64).sum()
}

/// Waits for the writes that trail a start, such as Events, so that they slow nothing that is measured.
pub async fn settle(ns: &Namespace) {
    let is_write =
        |line: &str| !["GET", "LIST", "WATCH"].iter().any(|verb| line.contains(&format!("\"{verb}\"")));
    eventually("the writes to stop", async || {
        let before = api_requests(ns, is_write).await;
        sleep(Duration::from_secs(1)).await;
        (api_requests(ns, is_write).await == before).then_some(())
    })
    .await;
}

/// A class on a cluster of its own, with every member's machine ready.
pub struct Class {
    pub ns: Namespace,
    pub staff: Caller,
    /// In the order of the instructor's page.
    pub members: Vec<Member>,
}

pub struct Member {
    pub user: String,
    pub session: String,
}

impl Class {
    pub async fn start(size: usize) -> Self {
        let ns = Cluster::builder(Node::Simulated).start().await.namespace().await;
        lab(&ns).await;
        let member = |n| json!({"user": format!("learner{n}@example.com"), "name": format!("Learner {n}")});
        // Paused while its sessions start, or its whole roster would be stored again for each that turns Ready.
        let class = json!({
            "metadata": {"name": "hall", "annotations": {names::PAUSED: "true"}},
            "spec": {"lab": LAB, "members": Vec::from_iter((0..size).map(member)), "machine": {"disk": {"type": "Ephemeral"}}},
        });
        let class: LabClass = serde_json::from_value(class).unwrap();
        let class = ns.api::<LabClass>().create(&Default::default(), &class).await.unwrap();
        let users = class.spec.members.iter().map(|member| member.user.clone());
        let sessions: Vec<_> =
            users.clone().map(|user| members::next_session(&class, &user, None, &HashSet::new())).collect();
        create_all(&ns, &sessions, Phase::Ready).await;
        ns.patch("LabClass", "hall", json!({"metadata": {"annotations": {names::PAUSED: null}}})).await;
        ns.wait("LabClass", "hall", |class| class["status"]["ready"] == size).await;

        let staff = Caller::with_role(&ns, "labyard-instructor").await;
        let members =
            users.zip(&sessions).map(|(user, session)| Member { user, session: session.name_any() });
        let class = Self { members: members.collect(), staff, ns };
        // The first link writes to its class.
        class.instructor_link().await;
        settle(&class.ns).await;
        class
    }

    pub async fn instructor_link(&self) -> Value {
        self.staff.post(&format!("{CLASS}/link"), json!({})).await
    }

    /// The member, with their own link.
    pub async fn learner(&self, member: &Member) -> Caller {
        self.staff
            .holding(&self.staff.post(&format!("{CLASS}/members/link"), json!({"user": member.user})).await)
    }
}

impl Member {
    pub fn path(&self, rest: &str) -> String {
        format!("sessions/{}{rest}", self.session)
    }
}
