//! Scores reach a platform that is as strict as Moodle or Canvas, and its roster reaches the grid.

mod durability;
mod roster;

use std::time::Duration;

use labyard_tests::platform::{Column, Course, Flavor, SETTINGS, Weather};
use labyard_tests::{Cluster, Node, eventually, text};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

/// Requests to a platform get the longest time that the settings allow, so that a busy machine fails none.
async fn course(flavor: Flavor) -> Course {
    static CLUSTER: OnceCell<Cluster> = OnceCell::const_new();
    let settings = format!("retention: 1s\n{}", SETTINGS.replace('}', ", timeout: 60s}"));
    Course::new(
        CLUSTER.get_or_init(|| Cluster::builder(Node::Simulated).config(&settings).start()).await,
        flavor,
    )
    .await
}

async fn pass(course: &Course, session: &str) {
    course.ns.labyard(["check", session]).await.success();
}

async fn decide(course: &Course, session: &str, step: &str, verdict: &str) {
    course.ns.labyard(["override", session, step, verdict, "--reason", "Seen"]).await.success();
}

async fn end(course: &Course, session: &str) {
    course.ns.patch("LabSession", session, json!({"spec": {"state": "Ended"}})).await;
    course.ns.wait("LabSession", session, |it| it["status"]["phase"] == "Ended").await;
}

fn is_down(course: &Course, refuses_with: Option<u16>) {
    course.platform.records().weather = Weather { refuses_with, ..Weather::default() };
}

#[tokio::test(flavor = "multi_thread")]
async fn every_pass_and_override_of_all_a_members_sessions_arrives_in_order() {
    let journey = async |flavor| {
        let course = &course(flavor).await;
        let first = course.join("ada").await;
        for score in ["1/3", "2/3"] {
            pass(course, &first).await;
            course.holds("ada", score).await;
        }
        assert_eq!(course.platform.grade(course.activity, "ada").progress, "InProgress");
        end(course, &first).await;
        decide(course, &first, "one", "--fail").await;
        course.holds("ada", "1/3").await;

        let second = course.join("ada").await;
        assert_ne!(first, second);
        pass(course, &second).await;
        course.holds("ada", "2/3").await;
        decide(course, &second, "one", "--pass").await;
        course.holds("ada", "3/3").await;
        course.shows("ada", "Delivered", None).await;
        let mut grade = course.platform.grade(course.activity, "ada");
        grade.history.dedup();
        assert_eq!(grade.history, ["1/3", "2/3", "1/3", "2/3", "3/3"]);
        assert_eq!((&*grade.progress, grade.attempts), ("Completed", 0));
        assert_eq!(
            course.platform.records().tokens_issued,
            2,
            "one token for scores, and one for the roster"
        );

        course.ns.delete("LabSession", &second).await;
        course.shows("ada", "Superseded", None).await;
        course.holds("ada", "3/3").await;
    };
    tokio::join!(journey(Flavor::Moodle), journey(Flavor::Canvas));
}

#[tokio::test(flavor = "multi_thread")]
async fn canvas_refusals_are_explained_and_can_be_sent_again() {
    let course = &course(Flavor::Canvas).await;
    let (Course { ns, platform, .. }, session) = (course, course.join("ada").await);
    let class = course.class().await;
    platform.records().columns[0].is_published = false;
    pass(course, &session).await;
    let refused = course.shows("ada", "Refused", Some("Rejected")).await;
    assert_eq!(refused["message"], "the platform answered 422: This assignment is still unpublished");
    let grid = ns.labyard(["class", "status", &class]).await.success();
    assert!(["Learner ada", "REFUSED", "unpublished"].iter().all(|words| grid.contains(words)), "{grid}");

    platform.records().columns[0].is_published = true;
    let (url, token) = (ns.cluster.gateway().await, ns.token("labyard-backend").await);
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let resend = async |class: &str, body: Value| {
        let url = format!("{url}/v1/namespaces/{}/classes/{class}/resend", ns.name);
        let reply = http.post(url).bearer_auth(&token).json(&body).send().await.unwrap();
        (reply.status().as_u16(), reply.json::<Value>().await.unwrap())
    };
    assert_eq!(resend(&class, json!({"users": ["lms:ada"]})).await, (200, json!({"users": ["lms:ada"]})));
    course.holds("ada", "1/3").await;
    ns.resource("LabClass", "plain", json!({"lab": "intro"})).await;
    for (class, body, expected) in [
        (&*class, json!({}), "either users or all"),
        (&*class, json!({"users": ["ada"]}), "not on the roster"),
        ("plain", json!({"all": true}), "no activity"),
    ] {
        let (status, problem) = resend(class, body).await;
        assert!((400..500).contains(&status) && text(&problem, "/detail").contains(expected), "{problem}");
    }

    platform.records().has_ended = true;
    pass(course, &session).await;
    assert!(text(&course.shows("ada", "Refused", Some("Rejected")).await, "/message").contains("concluded"));
    platform.records().has_ended = false;
    platform.records().columns[0].is_pass_fail = true;
    assert!(
        ns.labyard(["class", "resend", &class, "--all"]).await.success().contains("Sending 1 score again")
    );
    course.holds("ada", "complete").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn moodles_columns_are_found_and_its_silent_refusals_are_shown() {
    let course = &course(Flavor::Moodle).await;
    let (platform, activity) = (&course.platform, course.activity);
    platform.records().columns.clear();
    let session = course.join("ada").await;
    pass(course, &session).await;
    course.shows("ada", "Refused", Some("NoGradeColumn")).await;

    // A launch names no column when there are two. They are on the list's second page.
    for _ in 0..12 {
        platform.add_activity("Networks", json!({}));
    }
    platform.records().columns.extend([Column::new(activity, 3.0), Column::new(activity, 3.0)]);
    course.ns.labyard(["class", "resend", &course.class().await, "--all"]).await.success();
    course.holds("ada", "1/3").await;

    platform.records().people.get_mut("ada").unwrap().is_active = false;
    pass(course, &session).await;
    assert_eq!(
        course.shows("ada", "Refused", Some("Rejected")).await["message"],
        "the platform answered 400"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn what_time_can_mend_is_tried_again_unasked() {
    let mends = async |flavor, reason, upset: fn(&Course)| {
        let course = &course(flavor).await;
        let session = course.join("ada").await;
        pass(course, &session).await;
        course.shows("ada", "Delivered", None).await;
        upset(course);
        pass(course, &session).await;
        let has_failed = |result: &Value| result["spec"]["passback"]["problem"]["reason"] == reason;
        course.ns.wait("LabResult", &session, has_failed).await;
        is_down(course, None);
        course.platform.records().columns[0].grades.get_mut("ada").unwrap().timestamp = Default::default();
        course.platform.records().tool.as_mut().unwrap().is_pending = false;
        course.holds("ada", "2/3").await;
    };
    let is_ahead: fn(&Course) = |course| {
        course.platform.records().columns[0].grades.get_mut("ada").unwrap().timestamp +=
            Duration::from_secs(600);
    };
    tokio::join!(
        mends(Flavor::Moodle, "PlatformHasLater", is_ahead),
        mends(Flavor::Canvas, "PlatformHasLater", is_ahead),
        mends(Flavor::Canvas, "Throttled", |course| is_down(course, Some(403))),
        mends(Flavor::Moodle, "Unauthorized", |course| {
            let mut records = course.platform.records();
            records.tokens.clear();
            records.tool.as_mut().unwrap().is_pending = true;
        }),
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_platform_that_hangs_delays_no_check_no_launch_and_no_other_platform() {
    let (slow, quick) = &tokio::join!(course(Flavor::Moodle), course(Flavor::Canvas));
    slow.platform.records().weather.lag = Duration::from_secs(3600);
    let learners = ["a", "b", "c", "d", "e", "f"];
    futures::future::join_all(learners.map(async |sub| pass(slow, &slow.join(sub).await).await)).await;
    eventually("each score to be recorded as owed", async || {
        let results = slow.ns.list("LabResult").await;
        (results.iter().filter(|it| it["spec"]["passback"]["state"] == "Owed").count() == learners.len())
            .then_some(())
    })
    .await;

    // Canvas throttles any two requests that overlap.
    let sessions = futures::future::join_all(learners.map(|sub| quick.join(sub))).await;
    quick.platform.records().weather.lag = Duration::from_millis(100);
    futures::future::join_all(sessions.iter().map(|session| pass(quick, session))).await;
    for sub in learners {
        quick.holds(sub, "1/3").await;
    }
    assert!(slow.platform.records().under_way > 0);
}
