//! The isolation test on networks that lose packets, where silence looks like isolation.

use std::time::Duration;

use futures::FutureExt;
use labyard_tests::{Cluster, History, Node, concurrently, condition, faulty};
use serde_json::Value;

/// Guests whose policies are not enforced, and the reason that each must give.
const UNENFORCED: [(&str, &str); 3] = [
    ("no-isolation-brief-loss", "PolicyNotEnforced"),
    ("no-isolation-lasting-loss", "PolicyNotEnforced"),
    ("no-isolation-total-loss", "CanaryUnreachable"),
];
/// Several times what the test of a guest with no known leak takes when all its dials time out.
const CHANCE_TO_FORGET: Duration = Duration::from_secs(15);

fn is_trusted(session: &Value) -> bool {
    ["Ready", "Isolated"].iter().any(|kind| condition(session, kind)["status"] == "True")
}

async fn is_refused(history: &History, name: &str, reason: &str) {
    let has_verdict =
        |session: &Value| is_trusted(session) || condition(session, "Ready")["reason"] == reason;
    let session = history.first(name, has_verdict).await;
    assert!(!is_trusted(&session), "{name} passed for isolated");
    if reason == "PolicyNotEnforced" {
        let isolated = condition(&session, "Isolated");
        assert!(isolated["status"] == "False" && isolated["reason"] == reason, "{isolated}");
    }
}

#[tokio::test]
async fn lost_packets_never_pass_for_isolation_even_after_a_restart() {
    let cluster = Cluster::builder(Node::Simulated).start().await;
    let ns = cluster.namespace().await;
    let history = ns.history("LabSession").await;
    for (fault, _) in UNENFORCED {
        ns.session(fault, faulty(fault)).await;
    }
    concurrently(UNENFORCED.map(|(fault, reason)| is_refused(&history, fault, reason).boxed_local())).await;

    cluster.restart("operator").await;
    // A plugin that does enforce policies drops packets too, and its guest must pass.
    ns.session("enforced", faulty("drops-packets")).await;
    let (enforced, ()) = tokio::join!(ns.ready("enforced"), tokio::time::sleep(CHANCE_TO_FORGET));
    assert_eq!(condition(&enforced, "Isolated")["status"], "True");
    for (fault, reason) in UNENFORCED {
        assert!(!history.of(fault).iter().any(is_trusted), "{fault} passed for isolated");
        ns.reason("LabSession", fault, reason).await;
    }
}
