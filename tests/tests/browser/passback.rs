//! A lab's way through Open edX's own LTI code, and the grid of an activity whose platform is in trouble.

use labyard_tests::browser::{in_browser, tool};
use labyard_tests::platform::{Course, Flavor, INSTRUCTOR, LEARNER, SETTINGS};
use labyard_tests::{Cluster, Node, eventually};

#[tokio::test]
async fn a_lab_is_picked_launched_and_graded_through_open_edx() {
    let ns = Cluster::builder(Node::Sandbox).config(SETTINGS).start().await.namespace().await;
    in_browser(&ns, "edx.mjs").env("EDX_PYTHON", tool("edx/bin/python")).await.success();
}

#[tokio::test(flavor = "multi_thread")]
async fn the_grid_says_why_a_score_is_missing_and_sends_it_again() {
    let cluster = Cluster::builder(Node::Simulated).config(SETTINGS).start().await;
    let course = Course::new(&cluster, Flavor::Canvas).await;
    let is_enrolled =
        |sub: &str, is_active| course.platform.records().people.get_mut(sub).unwrap().is_active = is_active;
    course.platform.enroll("late", "<i>Late</i>", LEARNER);
    course.platform.enroll("teacher", "Teacher", INSTRUCTOR);
    let (one, two) = tokio::join!(course.join("one"), course.join("two"));
    is_enrolled("two", false);
    for session in [one, two] {
        course.ns.labyard(["check", &session]).await.success();
    }
    course.shows("two", "Refused", Some("Rejected")).await;
    is_enrolled("two", true);
    let page = eventually("a launch", async || course.try_launch("teacher").await).await;
    in_browser(&course.ns, "passback.mjs").env("PAGE", page).await.success();
    course.holds("two", "1/3").await;
}
