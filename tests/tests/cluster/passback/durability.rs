//! What is owed outlasts retention, the class, the registration and the namespace.

use labyard_tests::platform::{Course, Flavor};
use serde_json::json;

use super::{course, end, is_down, pass};

/// A learner whose score the platform has failed to take.
async fn owed() -> (Course, String) {
    let course = course(Flavor::Moodle).await;
    let session = course.join("ada").await;
    is_down(&course, Some(503));
    pass(&course, &session).await;
    let owed = course.shows("ada", "Owed", Some("Unreachable")).await;
    assert_eq!(owed["message"], "the platform answered 503: Down for maintenance");
    (course, session)
}

#[tokio::test(flavor = "multi_thread")]
async fn retention_waits_for_a_score_although_its_class_is_gone() {
    let (course, session) = &owed().await;
    let ns = &course.ns;
    end(course, session).await;
    // It ends later and owes nothing, so once it has gone the other's time is up too.
    ns.delete("LabClass", &course.class().await).await;
    ns.session("later", json!({"state": "Ended"})).await;
    ns.gone("LabSession", "later").await;
    assert!(ns.get("LabSession", session).await.is_some());
    is_down(course, None);
    course.holds("ada", "1/3").await;
    ns.gone("LabSession", session).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_score_waits_for_its_registration_and_is_sent_from_a_restore() {
    let (course, _) = owed().await;
    course.ns.delete("LtiRegistration", "lms").await;
    course.shows("ada", "Refused", Some("NotRegistered")).await;
    course.register().await;
    course.shows("ada", "Owed", Some("Unreachable")).await;

    let backup = course.ns.labyard(["backup", "-"]).await.success();
    course.ns.labyard(["erase", "--user", "lms:ada", "--yes"]).await.success();
    let restored = Course { ns: course.ns.cluster.namespace().await, ..course };
    restored.ns.labyard(["restore", "-"]).stdin(backup).await.success();
    restored.register().await;
    is_down(&restored, None);
    restored.holds("ada", "1/3").await;
}
