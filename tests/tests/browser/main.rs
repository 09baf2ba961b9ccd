//! The pages in real headless Chromium and Firefox, and the OpenAPI document in the hands of standard tools.
//!
//! Each test here sets a cluster up and runs the script beside it. Set `LABYARD_SCREENSHOTS` to a folder to get a
//! picture of every state that the pages pass through, and `LABYARD_BROWSER=firefox` to run every script there.

// clippy.toml lets tests panic, but it does not know their helpers for tests.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod lti;
mod openapi;
mod passback;
mod preview_guards;

use axum::response::Html;
use labyard_tests::browser::{in_browser, in_firefox};
use labyard_tests::{Cluster, Node};

#[tokio::test]
async fn a_learner_works_through_a_real_lab_while_the_instructor_watches() {
    let cluster = Cluster::sandbox().await;
    let ns = cluster.default_namespace().await;
    in_browser(&ns, "journey.mjs").await.success();
    assert!(!cluster.log("operator").contains("labyard1."), "a link reached the log");
}

#[tokio::test]
async fn a_learner_works_through_a_real_lab_in_firefox() {
    let ns = Cluster::sandbox().await.default_namespace().await;
    in_firefox(&ns, "journey.mjs").await.success();
}

#[tokio::test]
async fn keys_arrive_once_and_in_order_or_nothing_partial_runs() {
    let ns = Cluster::sandbox().await.namespace().await;
    in_browser(&ns, "terminal.mjs").await.success();
}

#[tokio::test]
async fn the_workbench_has_panes_links_search_and_room_for_a_keyboard() {
    let ns = Cluster::sandbox().await.namespace().await;
    in_browser(&ns, "workbench.mjs").await.success();
}

#[tokio::test]
async fn a_learner_writes_a_labs_files_in_the_editor_and_loses_nothing() {
    let ns = Cluster::sandbox().await.default_namespace().await;
    in_browser(&ns, "editor.mjs").await.success();
}

#[tokio::test]
async fn the_editor_works_in_firefox() {
    let ns = Cluster::sandbox().await.default_namespace().await;
    in_firefox(&ns, "editor.mjs").await.success();
}

#[tokio::test]
async fn a_learner_takes_a_lab_with_pages_quizzes_setups_and_images() {
    let ns = Cluster::sandbox().await.namespace().await;
    in_browser(&ns, "tour.mjs").await.success();
}

#[tokio::test]
async fn a_learner_sees_their_servers_in_preview_tabs() {
    let ns = Cluster::sandbox().await.namespace().await;
    in_browser(&ns, "preview-tabs.mjs").await.success();
}

#[tokio::test]
async fn preview_tabs_work_in_firefox() {
    let ns = Cluster::sandbox().await.namespace().await;
    in_firefox(&ns, "preview-tabs.mjs").await.success();
}

#[tokio::test]
async fn a_learner_works_on_two_machines_and_restarts_one() {
    let ns = Cluster::sandbox().await.namespace().await;
    in_browser(&ns, "machines.mjs").await.success();
}

#[tokio::test]
async fn a_class_gets_over_a_mistaken_end_and_a_disputed_step() {
    let ns = Cluster::sandbox().await.namespace().await;
    in_browser(&ns, "mistakes.mjs").await.success();
}

#[tokio::test]
async fn the_pages_follow_a_class_from_before_its_start_to_after_its_end() {
    // A machine that is woken gets a whole warning before it can be stopped again.
    let cluster = Cluster::builder(Node::Simulated).config("expiryWarning: 2s").start().await;
    let ns = cluster.namespace().await;
    in_browser(&ns, "classes.mjs").await.success();
}

#[tokio::test]
async fn the_pages_explain_every_state_and_obey_no_text() {
    // Another site, which wants to show the page in a frame.
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let portal = format!("http://{}", listener.local_addr().unwrap());
    let site = axum::Router::new().fallback(async || Html("<!doctype html><title>Portal</title>"));
    tokio::spawn(axum::serve(listener, site).into_future());

    let settings = format!("links: {{frameOrigins: ['{portal}']}}");
    let cluster = Cluster::builder(Node::Simulated).config(&settings).start().await;
    let ns = cluster.default_namespace().await;
    in_browser(&ns, "states.mjs").env("PORTAL", portal).await.success();
}

#[tokio::test]
async fn an_instructor_watches_and_joins_a_learners_terminal() {
    let ns = Cluster::sandbox().await.namespace().await;
    in_browser(&ns, "help.mjs").await.success();
}

#[tokio::test]
async fn the_learners_page_says_what_is_true_of_time_verdicts_and_the_machine() {
    let cluster = Cluster::builder(Node::Simulated).config("startDeadline: 10s").start().await;
    in_browser(&cluster.namespace().await, "honesty.mjs").await.success();
}

#[tokio::test]
async fn both_pages_get_over_a_proxy_that_swallows_their_data() {
    let ns = Cluster::sandbox().await.namespace().await;
    in_browser(&ns, "outage.mjs").await.success();
}

#[tokio::test]
async fn the_pages_cope_with_a_class_of_3000_and_with_being_throttled() {
    let ns = Cluster::sandbox().await.namespace().await;
    in_browser(&ns, "load.mjs").env("GATEWAY", ns.cluster.gateway().await).await.success();
}
