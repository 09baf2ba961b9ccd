//! Every right and wrong answer of the labs that ship.

use labyard_tests::repository;

use crate::{assert_nothing_is_left, sandbox};

async fn prove(lab: &str, steps: usize) {
    let ns = sandbox().await;
    let report =
        ns.labyard(["lab", "test", "-o", "json"]).args([repository().join("labs").join(lab)]).await.json();
    let by_step = report["labs"][0]["cases"].as_array().unwrap().chunk_by(|a, b| a["step"] == b["step"]);
    assert_eq!(by_step.clone().count(), steps);
    for cases in by_step {
        let count =
            |kind: &str| cases.iter().filter(|case| case["name"].as_str().unwrap().starts_with(kind)).count();
        assert!(
            count("untouched") == 1 && count("right/") >= 2 && count("wrong/") >= 2,
            "too few answers: {cases:?}"
        );
    }
}

#[tokio::test]
async fn iac_converge_misjudges_no_answer() {
    prove("iac-converge", 8).await;
}

#[tokio::test]
async fn iac_drift_misjudges_no_answer() {
    prove("iac-drift", 7).await;
}

#[tokio::test]
async fn iac_plan_says_that_it_needs_docker_and_fails_no_step() {
    let ns = sandbox().await;
    let said = ns.labyard(["lab", "test"]).args([repository().join("labs/iac-plan")]).await.exits(1);
    assert!(said.starts_with("iac-plan: not tested:") && said.contains("Docker"), "{said}");
    assert_nothing_is_left(&ns).await;
}
