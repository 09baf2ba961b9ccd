//! The guides whose sessions need a real shell.

use crate::sandbox;

#[tokio::test]
async fn the_guides_examples_work() {
    sandbox().await.follow_guide("docs/writing-labs.md").await;
}

#[tokio::test]
async fn the_examples_of_testing_work() {
    sandbox().await.follow_guide("docs/testing-labs.md").await;
}

#[tokio::test]
async fn the_tutorial_works() {
    sandbox().await.follow_guide("docs/tutorial.md").await;
}
