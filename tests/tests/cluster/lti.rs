//! Launches from the strict fake platform. The cases share one cluster, and each has a namespace and a platform.

mod refusals;
mod registration;

use futures::FutureExt;
use futures::future::join_all;
use labyard_tests::platform::{Browser, Flavor, INSTRUCTOR, LEARNER, Launch, Platform, SETTINGS};
use labyard_tests::{Cluster, Namespace, Node, concurrently, start_replica, text};
use serde_json::{Value, json};

const HOSTILE: &str = "</script><img src=x onerror=alert(1)> =1+1";

/// A namespace with the lab `intro`, and a platform with two learners, a teacher and an activity of that lab.
async fn school(cluster: &Cluster, platform: &Platform) -> Namespace {
    let ns = cluster.namespace().await;
    let step = |id, points| json!({"id": id, "title": id, "task": "t", "check": "true", "points": points});
    ns.resource("Lab", "intro", json!({"title": "Intro", "steps": [step("a", 2), step("b", 3)]})).await;
    for (sub, name, role) in
        [("ada", HOSTILE, LEARNER), ("bob", "Bob", LEARNER), ("tea", "Teacher", INSTRUCTOR)]
    {
        platform.enroll(sub, name, role);
    }
    platform.add_activity("course", json!({"lab": "intro"}));
    ns
}

async fn registered(cluster: &Cluster, flavor: Flavor) -> (Namespace, Browser) {
    let platform = Platform::start(flavor).await;
    let ns = school(cluster, &platform).await;
    let browser = Browser::register(&ns, &platform, "lms").await;
    (ns, browser)
}

fn launch(sub: &str) -> Launch {
    Launch { sub: sub.into(), activity: Some(0) }
}

/// As a teacher adds an activity.
async fn pick(browser: &Browser, lab: &str) -> usize {
    let list = browser.enter(&Launch { sub: "tea".into(), activity: None }).await;
    assert_eq!(
        (&list["labs"][0]["title"], &list["labs"][0]["points"]),
        (&json!("Intro"), &json!(5)),
        "{list}"
    );
    let reply = browser.ask("pick", json!({"ticket": list["ticket"], "lab": lab})).await;
    assert_eq!(reply["url"], format!("{}/deep-link", browser.platform.url), "{reply}");
    browser.platform.deep_link(text(&reply, "/jwt")).await.unwrap()
}

async fn a_picked_lab_is_graded_and_its_copy_needs_no_set_up(cluster: &Cluster) {
    let (ns, browser) = registered(cluster, Flavor::Moodle).await;
    let activity = pick(&browser, "intro").await;
    assert_eq!(browser.platform.records().columns.last().unwrap().maximum, 5.0);
    let copy = browser.platform.copy(activity, "next-year");
    let (first, second) = (browser.learn("ada", activity).await, browser.learn("ada", copy).await);
    assert!(first.class != second.class && first.session != second.session);
    let class = ns.get("LabClass", &second.class).await.unwrap();
    assert!(text(&class, "/spec/lti/lineItem").contains("/next-year/"), "{class}");
    assert_eq!(browser.api("GET", &format!("sessions/{}", first.session), &second.token).await.status(), 403);
}

async fn members_get_a_machine_only_by_launching_and_a_teacher_gets_the_grid(cluster: &Cluster) {
    let (ns, browser) = registered(cluster, Flavor::Canvas).await;
    let teacher = browser.teach("tea", 0).await;
    let path = |route: &str| format!("classes/{}/{route}", teacher.class);
    let has_roster = |class: &Value| class["status"]["members"] == 2;
    ns.wait("LabClass", &teacher.class, has_roster).await;
    assert_eq!(ns.list("LabSession").await, [Value::Null; 0]);

    let ada = browser.learn("ada", 0).await;
    assert_eq!(ns.ready(&ada.session).await["spec"]["idleTimeout"], "2h");
    assert_eq!(browser.learn("ada", 0).await.session, ada.session);
    assert_eq!(browser.api("GET", &path("grades"), &ada.token).await.status(), 403);

    let trial =
        async || browser.api("POST", &path("trial"), &teacher.token).await.error_for_status().unwrap();
    drop((trial().await, trial().await));
    let sessions = ns.list("LabSession").await;
    let own: Vec<_> = sessions.iter().filter(|session| session["spec"]["user"] != "lms:ada").collect();
    assert_eq!(own.len(), 1);
    assert!(own[0]["metadata"]["labels"]["labyard.dev/class"].is_null(), "{}", own[0]);
    let grades: Value = browser.api("GET", &path("grades"), &teacher.token).await.json().await.unwrap();
    let names: Vec<_> = grades["learners"].as_array().unwrap().iter().map(|row| text(row, "/name")).collect();
    assert_eq!(names, [HOSTILE, "Bob"]);

    ns.labyard(["end", &ada.session, "--yes"]).await.success();
    let again = browser.learn("ada", 0).await.session;
    assert_eq!(ns.get("LabSession", &again).await.unwrap()["spec"]["continues"], ada.session);

    browser.api("POST", &path("end"), &teacher.token).await.error_for_status().unwrap();
    browser.platform.enroll("late", "Late", LEARNER);
    assert_eq!(browser.enter(&launch("late")).await["reason"], "Closed");
    assert_eq!(browser.learn("ada", 0).await.session, again);
}

async fn a_room_launches_at_once_through_two_replicas_and_no_launch_works_twice(cluster: &Cluster) {
    let (ns, first) = registered(cluster, Flavor::Moodle).await;
    let (_replica, address) = start_replica(cluster).await;
    let mut second = first.clone();
    second.gateway = format!("http://{address}");
    let twice = async |launch: Launch| {
        let (form, secret) = first.begin(&launch).await;
        let views = tokio::join!(first.finish(&form, &secret), second.finish(&form, &secret));
        let replays = [&views.0, &views.1].map(|view| view["reason"] == "Replayed");
        let refusals = [&views.0, &views.1].map(|view| view["view"] == "refused");
        assert!(replays == refusals && replays[0] != replays[1], "{views:?}");
    };
    let subs: Vec<_> = (0..8).map(|number| number.to_string()).collect();
    subs.iter().for_each(|sub| first.platform.enroll(sub, sub, LEARNER));
    join_all(subs.iter().map(|sub| twice(launch(sub)))).await;
    // The platform's roster adds the course's other learners in its own time.
    let members = ns.list("LabClass").await[0]["spec"]["members"].take();
    let is_member = |sub| members.as_array().unwrap().iter().any(|it| it["user"] == format!("lms:{sub}"));
    assert!(subs.iter().all(is_member), "{members}");
    for again in [launch("0"), launch("tea"), Launch { sub: "tea".into(), activity: None }] {
        twice(again).await;
    }
    assert_eq!(ns.list("LabSession").await.len(), 8);
}

#[tokio::test]
async fn platforms_register_and_launch_labs() {
    let cluster = &Cluster::builder(Node::Simulated).config(SETTINGS).start().await;
    concurrently([
        a_picked_lab_is_graded_and_its_copy_needs_no_set_up(cluster).boxed_local(),
        members_get_a_machine_only_by_launching_and_a_teacher_gets_the_grid(cluster).boxed_local(),
        a_room_launches_at_once_through_two_replicas_and_no_launch_works_twice(cluster).boxed_local(),
        refusals::a_bad_launch_gets_a_page_and_starts_nothing(cluster).boxed_local(),
        refusals::a_launch_stays_used_when_its_learner_is_erased(cluster).boxed_local(),
        refusals::one_platform_reaches_nothing_of_anothers(cluster).boxed_local(),
        registration::an_invitation_works_once(cluster, Flavor::Moodle).boxed_local(),
        registration::an_invitation_works_once(cluster, Flavor::Canvas).boxed_local(),
        registration::keys_change_on_either_side_without_a_failed_launch(cluster).boxed_local(),
        registration::one_made_by_hand_is_listed_backed_up_and_removed(cluster).boxed_local(),
    ])
    .await;
    assert!(!cluster.log("operator").contains("labyard1."), "a link reached the log");
}
