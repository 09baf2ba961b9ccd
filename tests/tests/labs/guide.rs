//! The guide to writing a lab.

use crate::sandbox;

#[tokio::test]
async fn the_guides_examples_work() {
    sandbox().await.follow_guide("docs/writing-labs.md").await;
}
