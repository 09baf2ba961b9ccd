//! Starting, waiting for, following and ending sessions.

use futures::future::join_all;
use jiff::Timestamp;
use labyard_tests::Namespace;
use serde_json::{Value, json};

use super::{Caller, Reply, lab};

#[tokio::test]
async fn parallel_starts_through_two_replicas_make_one_session() {
    let ns = Namespace::shared().await;
    lab(&ns, "intro", &[], json!({})).await;
    let first = Caller::backend(&ns).await;
    let replicas = [first.at_another_replica(&ns).await, first];
    let body = json!({"lab": "intro", "user": "alice"});
    for round in 1..=3 {
        let replies = join_all((0..20).map(|n| replicas[n % 2].post("sessions", body.clone()))).await;
        assert_eq!(replies.iter().filter(|reply| reply.status == 201).count(), 1);
        let names: Vec<_> = replies.into_iter().map(|reply| reply.ok()["name"].take()).collect();
        assert!(names.iter().all(|name| *name == names[0]));
        assert_eq!(ns.list("LabSession").await.len(), round);
        let path = format!("sessions/{}", names[0].as_str().unwrap());
        assert_eq!(replicas[0].call("DELETE", &path).await.ok()["phase"], "Ended");
    }
}

#[tokio::test]
async fn a_user_is_any_text_and_is_compared_exactly() {
    let ns = Namespace::shared().await;
    lab(&ns, "intro", &[], json!({})).await;
    let caller = Caller::backend(&ns).await;
    ns.session("by-hand", json!({"lab": "intro", "user": "ann"})).await;
    assert_eq!(caller.start("intro", "ann").await, "by-hand");
    for user in ["Ann", " ann ", "ann,spec.lab!=x\\", "=\"$(id)\"\n&+%", &"語".repeat(256)] {
        let body = json!({"lab": "intro", "user": user});
        assert_eq!(caller.post("sessions", body.clone()).await.status, 201, "{user}");
        assert_eq!(caller.post("sessions", body).await.status, 200, "{user}");
        let found = Reply::to(caller.request("GET", "sessions").query(&[("user", user)])).await.ok();
        assert_eq!((found["items"].as_array().unwrap().len(), &found["items"][0]["user"]), (1, &json!(user)));
    }
}

#[tokio::test]
async fn a_failed_session_ends_the_wait_and_is_replaced() {
    let ns = Namespace::shared().await;
    lab(&ns, "intro", &[], json!({"machine": {"image": "simulated/fail-images"}})).await;
    let caller = Caller::backend(&ns).await;
    let body = json!({"lab": "intro", "user": "alice"});
    let failed = caller.post("sessions?wait=120", body.clone()).await.ok();
    assert_eq!((&failed["phase"], &failed["reason"]), (&json!("Failed"), &json!("ImagesStageFailed")));
    let again = caller.post("sessions", body).await;
    assert!(again.status == 201 && again.body["name"] != failed["name"]);
}

#[tokio::test]
async fn a_failed_session_is_not_reset_beside_its_replacement() {
    let ns = Namespace::shared().await;
    lab(&ns, "intro", &[], json!({})).await;
    let machine = json!({"image": "simulated/fail-images"});
    ns.session("failed", json!({"lab": "intro", "user": "a,b", "machine": machine})).await;
    ns.reason("LabSession", "failed", "ImagesStageFailed").await;
    let caller = Caller::backend(&ns).await;
    let other = caller.start("intro", "a,b").await;
    caller.call("POST", "sessions/failed/reset").await.problem(409, "Refused", &other);
    ns.labyard(["reset", "failed", "--yes"]).await.fails_with(&other);
    caller.call("DELETE", &format!("sessions/{other}")).await.ok();
    assert_eq!(caller.call("POST", "sessions/failed/reset").await.ok()["machine"]["resets"], 1);
}

#[tokio::test]
async fn waiters_get_an_answer_at_the_deadline_and_on_deletion() {
    let ns = Namespace::shared().await;
    lab(&ns, "intro", &[("one", "true")], json!({"machine": {"image": "simulated/hang-images"}})).await;
    ns.session("slow", json!({"lab": "intro"})).await;
    let caller = Caller::backend(&ns).await;
    ns.wait("LabSession", "slow", |session| session["status"]["stages"][4]["state"] == "Running").await;
    assert_eq!(caller.call("GET", "sessions/slow?wait=1").await.ok()["ready"], false);
    assert_eq!(caller.call("GET", "sessions/slow/guest").await.ok()["stages"][4]["state"], "Running");
    caller.call("GET", "sessions/slow/logs/disk").await.ok();
    caller.check("slow", "1").await.problem(409, "NotReady", "Provisioning");
    caller.call("GET", "sessions/slow/files?path=x").await.problem(409, "NotReady", "Provisioning");

    let events = caller.request("GET", "sessions/slow/events").send().await.unwrap();
    let delete = async {
        caller.call("GET", "sessions/slow?wait=1").await.ok();
        ns.delete("LabSession", "slow").await;
    };
    let (waiter, ()) = tokio::join!(caller.call("GET", "sessions/slow?wait=600"), delete);
    waiter.problem(404, "NotFound", "session");
    assert!(events.text().await.unwrap().ends_with("event: deleted\ndata: {\"name\":\"slow\"}\n\n"));
}

#[tokio::test]
async fn events_follow_a_session_to_its_end() {
    let ns = Namespace::shared().await;
    lab(&ns, "intro", &[("one", "true")], json!({})).await;
    let caller = Caller::backend(&ns).await;
    let name = caller.start("intro", "alice").await;
    let mut events = caller.request("GET", &format!("sessions/{name}/events")).send().await.unwrap();
    let mut text = String::from_utf8(events.chunk().await.unwrap().unwrap().into()).unwrap();
    caller.check(&name, "one").await.ok();
    caller.call("DELETE", &format!("sessions/{name}")).await.ok();
    text += &events.text().await.unwrap();
    let sessions =
        text.lines().filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data: ")?).ok());
    let mut seen: Vec<_> =
        sessions.map(|session| json!([session["phase"], session["reason"], session["score"]])).collect();
    seen.dedup();
    assert_eq!(
        json!(seen),
        json!([["Ready", "Ready", "0/1"], ["Ready", "Ready", "1/1"], ["Ended", "Ended", "1/1"]])
    );
}

#[tokio::test]
async fn extensions_add_up_to_the_cap() {
    let ns = Namespace::shared().await;
    lab(&ns, "intro", &[], json!({"lifetime": {"ttl": "1h", "maxTtl": "2h"}})).await;
    let caller = Caller::backend(&ns).await;
    let name = caller.start("intro", "alice").await;
    let path = format!("sessions/{name}/extend");
    let extend = |duration: &str| caller.post(&path, json!({"duration": duration}));
    join_all([(); 5].map(|()| extend("10m"))).await.into_iter().for_each(|reply| drop(reply.ok()));
    assert_eq!(ns.get("LabSession", &name).await.unwrap()["spec"]["ttl"], "1h50m");
    extend("1h").await.ok();
    let minutes = |status: &Value| {
        let time = |key: &str| status[key].as_str().unwrap().parse::<Timestamp>().unwrap();
        time("expiresAt").duration_since(time("readyAt")).as_mins()
    };
    ns.wait("LabSession", &name, |session| minutes(&session["status"]) == 120).await;
    extend("1m").await.problem(409, "Refused", "maxTtl");
    extend("-5m").await.problem(400, "Invalid", "duration");
    extend("0s").await.problem(400, "Invalid", "duration");
    ns.labyard(["extend", &name, "0s"]).await.fails_with("at least 1s");
}

#[tokio::test]
async fn stop_resume_and_reset_work_or_say_which_rule_refuses() {
    let ns = Namespace::shared().await;
    let caller = Caller::backend(&ns).await;
    ns.session("kept", json!({"machine": {"disk": {"type": "Persistent"}}})).await;
    ns.session("guarded", json!({"protect": true})).await;
    let (before, _) = tokio::join!(ns.ready("kept"), ns.ready("guarded"));
    assert_eq!(caller.call("POST", "sessions/kept/stop").await.ok()["ready"], false);
    assert_eq!(caller.call("GET", "sessions/kept?wait=120").await.ok()["phase"], "Stopped");
    ns.labyard(["reset", "kept", "--wait", "--yes"]).await.success();
    assert_eq!(caller.call("POST", "sessions/kept/resume?wait=120").await.ok()["ready"], true);
    assert_eq!(caller.call("POST", "sessions/kept/reset?wait=120").await.ok()["ready"], true);
    assert_ne!(ns.get("LabSession", "kept").await.unwrap()["status"]["vmName"], before["status"]["vmName"]);
    for _ in 0..2 {
        assert_eq!(caller.call("DELETE", "sessions/kept").await.ok()["phase"], "Ended");
    }
    caller.call("POST", "sessions/kept/resume").await.problem(409, "Ended", "start a new one");

    caller.call("POST", "sessions/guarded/stop").await.problem(409, "Refused", "Persistent");
    caller.call("POST", "sessions/guarded/reset").await.problem(409, "Refused", "protected");
    caller.call("DELETE", "sessions/guarded").await.problem(409, "Refused", "protected");
}
