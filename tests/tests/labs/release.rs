//! The parts of the release tests that need a guest that runs things.

use labyard_tests::repository;

use crate::{assert_nothing_is_left, sandbox};

#[tokio::test]
async fn the_smoke_test_tries_the_tools_and_the_isolation() {
    let ns = sandbox().await;
    // A stored lab still grades fairly; by then the operator is leading, too.
    ns.labyard(["lab", "test"]).args([repository().join("tests/compat/lab")]).await.success();
    let printed = ns.labyard(["doctor", "--smoke"]).await.success();
    assert!(
        printed.contains("OpenTofu v1.9") && printed.contains("cannot reach the operator's canary"),
        "{printed}"
    );
    assert_nothing_is_left(&ns).await;
}
