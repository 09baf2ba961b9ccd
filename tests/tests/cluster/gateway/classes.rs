//! A class through the API: its roster, its members' links, readmission, review and erasure.

use jiff::{SignedDuration, Timestamp};
use labyard_tests::{Namespace, eventually, text};
use serde_json::{Value, json};

use super::{Caller, lab};

async fn class(lab_spec: Value, mut class: Value) -> (Namespace, Caller) {
    let ns = Namespace::shared().await;
    lab(&ns, "intro", &[("one", "true"), ("two", "# simulated: not-yet")], lab_spec).await;
    let backend = Caller::backend(&ns).await;
    (class["lab"], class["members"]) =
        (json!("intro"), json!([{"user": "Ada", "name": "=Ada L"}, {"user": "bob"}]));
    assert_eq!(backend.put("classes/monday", class).await.status, 201);
    (ns, backend)
}

async fn member(backend: &Caller, user: &str) -> Caller {
    backend.holding(&backend.post("classes/monday/members/link", json!({"user": user})).await.ok())
}

/// The session that a member's link leads to, once it is in this phase.
async fn session(member: &Caller, phase: &str) -> Value {
    let current = async || member.call("GET", "classes/monday/member").await.ok()["session"].take();
    eventually(phase, async || Some(current().await).filter(|session| session["phase"] == phase)).await
}

async fn disk(ns: &Namespace, session: &Value) -> Value {
    ns.ready(text(session, "/name")).await["status"]["readyDisk"].take()
}

#[tokio::test]
async fn a_member_who_was_ended_comes_back_with_their_passes_disk_and_link() {
    let (ns, backend) = class(json!({}), json!({})).await;
    let (ada, bob) = (member(&backend, "Ada").await, member(&backend, "bob").await);
    let first = session(&ada, "Ready").await;
    let (first_name, first_disk) = (text(&first, "/name"), disk(&ns, &first).await);
    ada.check(first_name, "one").await.ok();
    bob.check(first_name, "one").await.problem(403, "Forbidden", "link");
    backend.call("DELETE", &format!("sessions/{first_name}")).await.ok();

    // Both at once, and before the old machine has gone.
    let readmit = || backend.post("classes/monday/readmit", json!({"users": ["Ada", "eve", "bob"]}));
    let (one, other) = tokio::join!(readmit(), readmit());
    let (one, other) = (one.ok()["items"].take(), other.ok()["items"].take());
    assert_eq!(one[0]["session"], other[0]["session"]);
    assert!(one[0]["isNew"] != other[0]["isNew"] && text(&one, "/1/error").contains("not on the roster"));
    let second = session(&ada, "Ready").await;
    assert_eq!((&second["name"], &second["score"]), (&one[0]["session"], &json!("1/2")));
    assert_eq!(disk(&ns, &second).await, first_disk);
    assert_eq!(ada.check(text(&second, "/name"), "two").await.ok()["result"], "NotYet");
    ns.labyard(["override", first_name, "two", "--pass", "--reason", "x"])
        .await
        .fails_with(text(&second, "/name"));

    // A plain start is a readmission too, and deleting an earlier session takes no disk with it.
    backend.call("DELETE", &format!("sessions/{}", text(&second, "/name"))).await.ok();
    let third = backend.post("sessions?wait=120", json!({"lab": "intro", "user": "Ada"})).await.ok();
    assert_eq!((&third["class"], &third["score"]), (&json!("monday"), &json!("1/2")));
    let csv = backend.call("GET", "classes/monday/grades.csv").await.ok();
    let row = csv.as_str().unwrap().lines().nth(1).unwrap().replace('"', "");
    assert!(row.starts_with("Ada,yes,1,2,2,") && row.ends_with(",1,0,'=Ada L,,,1,2"), "{row}");
    ns.delete("LabSession", first_name).await;
    ns.gone("LabResult", first_name).await;
    assert_eq!(disk(&ns, &third).await, first_disk);
    assert_eq!(ns.list("PersistentVolumeClaim").await.len(), 2);
    assert!(ns.list("Event").await.iter().all(|event| event["reason"] != "Repaired"));
    assert_eq!(ns.labyard(["drift"]).await.success(), "OK\n");
}

#[tokio::test]
async fn an_ended_class_is_reviewed_without_grading_and_then_opened_again() {
    let (ns, backend) = class(json!({}), json!({})).await;
    let instructor = Caller::instructor(&ns).await;
    let instructor = instructor.holding(&instructor.call("POST", "classes/monday/link").await.ok());
    let ada = member(&instructor, "Ada").await;
    let first = session(&ada, "Ready").await;
    let (name, first_disk) = (text(&first, "/name"), disk(&ns, &first).await);
    session(&member(&backend, "bob").await, "Ready").await;
    let review = async |caller: &Caller| caller.call("POST", &format!("sessions/{name}/review")).await;
    review(&instructor).await.problem(409, "Refused", "not ended");
    assert_eq!(instructor.call("POST", "classes/monday/end").await.ok()["ended"], true);
    eventually("the machines to go", async || ns.list("VirtualMachine").await.is_empty().then_some(())).await;
    assert_eq!(ns.labyard(["drift"]).await.success(), "OK\n", "a kept disk is no stray");
    let grades = backend.call("GET", "classes/monday/grades.csv").await.ok();

    review(&backend).await.problem(403, "Forbidden", "labyard-instructor");
    review(&instructor).await.ok();
    let reviewer = instructor.holding(&review(&instructor).await.ok());
    let [shown] = &Vec::from_iter(
        ns.list("LabSession").await.into_iter().filter(|it| it["spec"]["reviews"] == name),
    )[..] else {
        panic!("not exactly one review")
    };
    let shown = text(shown, "/metadata/name");
    assert_eq!(ns.ready(shown).await["status"]["readyDisk"], first_disk);
    reviewer.check(shown, "one").await.problem(409, "Refused", "neither graded");
    reviewer.call("POST", &format!("sessions/{shown}/reset")).await.problem(409, "Refused", "nor reset");
    ada.call("GET", &format!("sessions/{shown}")).await.problem(403, "Forbidden", "link");
    assert_eq!(backend.call("GET", "classes/monday/grades.csv").await.ok(), grades);

    ns.labyard(["class", "readmit", "monday", "Ada"]).await.fails_with("--all");
    ns.labyard(["class", "readmit", "monday", "--all"]).await.success();
    assert_eq!(disk(&ns, &session(&ada, "Ready").await).await, first_disk);
    ns.wait("LabClass", "monday", |class| class["status"]["ready"] == 2).await;
    assert_eq!(ns.list("LabSession").await.len(), 5);
}

#[tokio::test]
async fn an_override_that_no_status_has_yet_is_taken_over_even_by_a_session_that_never_starts() {
    let (ns, backend) = class(json!({}), json!({})).await;
    let ada = member(&backend, "Ada").await;
    let first = session(&ada, "Ready").await;
    let name = text(&first, "/name");
    backend.call("DELETE", &format!("sessions/{name}")).await.ok();
    ns.wait("LabResult", name, |result| result["spec"]["end"].is_object()).await;
    ns.patch("LabSession", name, json!({"metadata": {"annotations": {labyard_api::names::PAUSED: ""}}}))
        .await;
    ns.labyard(["override", name, "two", "--pass", "--reason", "Seen"]).await.success();

    let spec = json!({"lab": "intro", "user": "Ada", "continues": name, "state": "Ended"});
    let metadata = json!({"name": "next", "annotations": {labyard_api::names::CLASS_LABEL: "monday"}});
    ns.apply(
        json!({"apiVersion": "labyard.dev/v1", "kind": "LabSession", "metadata": metadata, "spec": spec}),
    )
    .await;
    assert_eq!(ns.reason("LabSession", "next", "Ended").await["status"]["score"], "1/2");
}

#[tokio::test]
async fn a_members_link_exists_before_the_class_lasts_past_it_and_is_revoked_alone() {
    let day = |days: i64| {
        Timestamp::from_second(Timestamp::now().as_second()).unwrap() + SignedDuration::from_hours(24 * days)
    };
    let end = day(19);
    let (ns, backend) = class(json!({}), json!({"startsAt": day(12), "endsAt": end})).await;
    let link = backend.post("classes/monday/members/link", json!({"user": "Ada"})).await.ok();
    assert_eq!(link["expiresAt"], json!(end + SignedDuration::from_hours(24)));
    let (ada, bob) = (backend.holding(&link), member(&backend, "bob").await);
    let waiting = ada.call("GET", "classes/monday/member").await.ok();
    assert_eq!((&waiting["name"], &waiting["session"]), (&json!("=Ada L"), &Value::Null));
    for path in ["classes/monday/grades", "classes/other/member", "sessions/monday"] {
        ada.call("GET", path).await.problem(403, "Forbidden", "link");
    }

    let early = backend.post("sessions", json!({"lab": "intro", "user": "Ada", "class": "monday"})).await;
    early.problem(409, "Refused", "starts at");
    backend
        .post("classes/monday/members/link", json!({"user": "ada"}))
        .await
        .problem(404, "NotFound", "Ada is");
    backend.call("POST", "classes/monday/end").await.ok();
    let again = json!({"lab": "intro", "startsAt": day(12), "endsAt": end});
    assert_eq!(backend.put("classes/monday", again).await.ok()["ended"], true, "a retry undoes no end");
    backend.post("classes/monday/readmit", json!({"all": true})).await.ok();
    ns.reason("LabClass", "monday", "Scheduled").await;

    let brief = Caller::instructor(&ns).await.call("POST", "classes/monday/link?lifetime=1h").await.ok();
    let made = backend.holding(&brief).post("classes/monday/members/link", json!({"user": "bob"})).await.ok();
    assert_eq!(made["expiresAt"], brief["expiresAt"]);

    ns.patch("LabClass", "monday", json!({"spec": {"startsAt": null}})).await;
    backend
        .call("DELETE", &format!("sessions/{}/link", text(&session(&ada, "Ready").await, "/name")))
        .await
        .ok();
    ada.call("GET", "classes/monday/member").await.problem(401, "LinkRevoked", "revoked");
    bob.call("GET", "classes/monday/member").await.ok();
    backend.call("DELETE", "classes/monday/members/link").await.ok();
    bob.call("GET", "classes/monday/member").await.problem(401, "LinkRevoked", "revoked");
}

#[tokio::test]
async fn an_idle_machine_stops_and_only_then_does_its_learners_link_wake_it() {
    let (ns, backend) = class(json!({"lifetime": {"idleTimeout": "3s", "onIdle": "Stop"}}), json!({})).await;
    let ada = member(&backend, "Ada").await;
    let stopped = session(&ada, "Stopped").await;
    let name = text(&stopped, "/name");
    assert_eq!(stopped["wakeable"], true);
    ns.patch("LabSession", name, json!({"spec": {"idleTimeout": "1h"}})).await;
    let resume = async || ada.call("POST", &format!("sessions/{name}/resume")).await;
    resume().await.ok();
    assert_eq!(session(&ada, "Ready").await["name"], name);
    backend.call("POST", &format!("sessions/{name}/stop")).await.ok();
    resume().await.problem(403, "Forbidden", "idle");
}

#[tokio::test]
async fn a_roster_knows_other_capitals_and_a_course_adds_its_classes_up() {
    let (ns, backend) = class(json!({}), json!({})).await;
    let ada = member(&backend, "Ada").await;
    ada.check(text(&session(&ada, "Ready").await, "/name"), "one").await.ok();
    let roster =
        async |members: Value| backend.put("classes/monday/members", json!({"members": members})).await;
    roster(json!([{"user": "a"}, {"user": "a"}])).await.problem(400, "Invalid", "twice");
    assert_eq!(roster(json!([{"user": "ADA", "group": "B"}])).await.ok()["members"][0]["user"], "Ada");
    let import = ns
        .labyard(["class", "import", "-", "--lab", "intro", "--name", "monday"])
        .stdin("login\nada\n")
        .await;
    assert!(import.stderr.contains("0 added, 0 removed"), "{import:?}");

    let crowd: Vec<_> = (0..2000)
        .map(|index| json!({"user": format!("learner-{index}")}))
        .chain([json!({"user": "ADA"})])
        .collect();
    backend
        .put("classes/later", json!({"lab": "intro", "members": crowd, "startsAt": "2099-01-01T00:00:00Z"}))
        .await
        .ok();
    let csv = backend.call("GET", "grades.csv?classes=monday,later").await.ok();
    let printed = ns.labyard(["class", "grades", "monday", "later"]).await.success();
    assert_eq!(csv.as_str().unwrap().trim_start_matches('\u{feff}'), printed.trim_start_matches('\u{feff}'));
    assert_eq!(printed.lines().nth(1).unwrap().replace('"', ""), "Ada,,B,1,4,1,2,0,2,1,4,1,2,0,2");
}

#[tokio::test]
async fn erasing_a_user_leaves_nothing_that_names_them() {
    let (ns, backend) = class(json!({}), json!({})).await;
    let ada = member(&backend, "Ada").await;
    let first = session(&ada, "Ready").await;
    let name = text(&first, "/name");
    ada.check(name, "one").await.ok();
    session(&member(&backend, "bob").await, "Ready").await;
    ns.labyard(["erase", "--user", "Ada"]).await.fails_with("--yes");
    ns.patch("LabSession", name, json!({"spec": {"protect": true}})).await;
    backend.post("erase", json!({"user": "Ada"})).await.problem(409, "Refused", "protected");
    ns.patch("LabSession", name, json!({"spec": {"protect": false}})).await;

    let erased = backend.post("erase", json!({"user": "Ada"})).await.ok();
    assert_eq!(
        json!([erased["sessions"], erased["results"], erased["rosters"]]),
        json!([[name], [name], ["monday"]])
    );
    ns.gone("PersistentVolumeClaim", text(&erased, "/disks/0")).await;
    let all =
        ns.kubectl(["get", "labyard,virtualmachines,persistentvolumeclaims", "-o", "json"]).await.success();
    assert!(!all.contains("Ada") && !all.contains(name) && all.contains("bob"), "{all}");
    ada.call("GET", "classes/monday/member").await.problem(401, "LinkRevoked", "revoked");
    assert!(ns.labyard(["erase", "--user", "Ada"]).await.success().contains("logs"));
}
