//! The labs whose steps prepare the machine, by their first right answers. `make test-slow` tries the rest, and cheats.

use labyard_tests::repository;

use crate::{cases, sandbox};

async fn walk_through(lab: &str, last_case: &str) {
    let ns = sandbox().await;
    let test = ns.labyard(["lab", "test", "--quick", "-o", "json"]);
    let report = test.args([repository().join("labs").join(lab)]).await.json();
    assert_eq!(cases(&report["labs"][0]).pop(), Some((last_case.into(), "")));
}

#[tokio::test]
async fn iac_state_can_be_finished() {
    walk_through("iac-state", "limits right/answer").await;
}

#[tokio::test]
async fn linux_triage_can_be_finished() {
    walk_through("linux-triage", "first-move right/answer").await;
}
