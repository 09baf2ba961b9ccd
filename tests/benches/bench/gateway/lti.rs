//! A room that launches from a learning platform, beside one that a backend starts by the API.

use std::time::{Duration, Instant};

use futures::future::join_all;
use labyard_tests::platform::{Browser, Flavor, LEARNER, Platform, SETTINGS};
use labyard_tests::{Cluster, Node, eventually_within, text};
use serde_json::{Value, json};

use super::caller::Caller;
use super::sized;
use crate::ratio;

const PATIENCE: Duration = Duration::from_secs(900);

pub async fn run() {
    let size = sized(300);
    let cluster =
        Cluster::builder(Node::Simulated).config(&format!("poolBurst: 50\n{SETTINGS}")).start().await;
    let ns = cluster.default_namespace().await;
    ns.resource(
        "Lab",
        "intro",
        json!({"steps": [{"id": "one", "title": "One", "task": "t", "check": "true"}]}),
    )
    .await;
    ns.resource("LabPool", "pool", json!({"size": size, "machine": {"disk": {"type": "Persistent"}}})).await;
    let platform = Platform::start(Flavor::Moodle).await;
    let browser = Browser::register(&ns, &platform, "moodle").await;
    let backend = Caller::with_role(&ns, "labyard-backend").await;

    let by_api = async |user: String| {
        backend.post("sessions?wait=110", json!({"lab": "intro", "user": user, "persistent": true})).await
    };
    // All that a browser asks from the login on. A link may not `wait`, so the backend does that for it.
    let by_launch = async |user: String, activity| -> Value {
        platform.enroll(&user, &user, LEARNER);
        let entered = browser.learn(&user, activity).await;
        backend.get(&format!("sessions/{}?wait=110", entered.session)).await
    };
    let (mut launches, mut starts) = (Duration::ZERO, Duration::ZERO);
    // Mirrored, so that neither side has the fuller API server throughout.
    for (round, is_launch) in [false, true, true, false].into_iter().enumerate() {
        let is_full = async || {
            let made = ns.list("VirtualMachine").await.len() == (round + 1) * size;
            (made && ns.get("LabPool", "pool").await?["status"]["ready"] == size).then_some(())
        };
        eventually_within(PATIENCE, "the pool to fill", is_full).await;
        // A new activity each time, so that its class is made and joined within the rush.
        let (activity, began) = (platform.add_activity("course", json!({"lab": "intro"})), Instant::now());
        let start = async |number| match is_launch {
            true => by_launch(format!("{round}-{number}"), activity).await,
            false => by_api(format!("{round}-{number}")).await,
        };
        let sessions = join_all((0..size).map(start)).await;
        *(if is_launch { &mut launches } else { &mut starts }) += began.elapsed();
        assert!(sessions.iter().all(|session| text(session, "/phase") == "Ready"));
    }
    assert!(ns.list("LabSession").await.iter().all(|session| session["status"]["start"] == "Warm"));
    ratio(
        &format!("{size} LTI launches at once from a warm pool, until all are Ready"),
        launches / 2,
        starts / 2,
    );
}
