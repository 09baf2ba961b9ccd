//! The pages between a learning platform and a lab, with the strict fake as the other site.

use labyard_tests::browser::in_browser;
use labyard_tests::platform::{Browser, Flavor, INSTRUCTOR, LEARNER, Platform, SETTINGS};
use labyard_tests::{Cluster, Node};
use serde_json::json;

#[tokio::test]
async fn a_launch_works_in_a_frame_without_cookies_and_in_a_window() {
    let ns = Cluster::builder(Node::Sandbox).config(SETTINGS).start().await.namespace().await;
    let (moodle, canvas) = tokio::join!(Platform::start(Flavor::Moodle), Platform::start(Flavor::Canvas));
    for platform in [&moodle, &canvas] {
        platform.enroll("ada", "Ada <img src=x onerror=alert(1)>", LEARNER);
        platform.enroll("bob", "山田 太郎", LEARNER);
        platform.enroll("tea", "Teacher", INSTRUCTOR);
    }
    Browser::register(&ns, &moodle, "moodle").await;
    canvas.add_activity("course", json!({"lab": "shop"}));
    let invitation = ns.labyard(["lti", "invite", "canvas"]).await.success();
    let script = in_browser(&ns, "lti.mjs").env("MOODLE", &moodle.url).env("CANVAS", &canvas.url);
    script.env("INVITATION", canvas.registration_url(invitation.trim())).await.success();
    for platform in [moodle, canvas] {
        assert_eq!(platform.records().complaints, [""; 0]);
    }
}
