//! The rules of grading, on guests whose verdicts are simulated.

use futures::future::join_all;
use labyard_api::names::HEALTH_PORT;
use labyard_tests::{Cluster, Namespace, Node};
use serde_json::{Value, json};

use super::{Caller, lab};

const NOT_YET: &str = "# simulated: not-yet\n";
const BROKEN: &str = "# simulated: broken\n";

async fn stored(ns: &Namespace, session: &str) -> Value {
    ns.get("LabSession", session).await.unwrap()["status"]["steps"].take()
}

#[tokio::test]
async fn steps_unlock_in_order_and_only_verdicts_count() {
    let ns = Namespace::shared().await;
    let edit = async |first| lab(&ns, "intro", &[("one", first), ("two", "true")], json!({})).await;
    edit(BROKEN).await;
    let caller = Caller::backend(&ns).await;
    let name = caller.start("intro", "alice").await;
    caller.check(&name, "two").await.problem(409, "StepLocked", "step 1 (one)");
    for missing in ["0", "3", "three"] {
        caller.check(&name, missing).await.problem(404, "NotFound", "one, two");
    }
    assert_eq!(caller.check(&name, "1").await.ok()["result"], "CouldNotCheck");
    let dry_run = |query: &str| format!("sessions/{name}/steps/{query}");
    assert_eq!(caller.call("POST", &dry_run("2/check?dryRun=true")).await.ok()["result"], "Passed");
    caller.call("POST", &dry_run("2/check?lab=intro")).await.problem(400, "Invalid", "dryRun");
    assert_eq!(stored(&ns, &name).await, Value::Null);

    edit(NOT_YET).await;
    let wrong = caller.check(&name, "one").await.ok();
    assert_eq!(
        stored(&ns, &name).await,
        json!([{"id": "one", "passed": false, "attempts": 1, "message": wrong["message"]}])
    );
    edit("true").await;
    assert_eq!(caller.check(&name, "one").await.ok()["score"], "1/2");
    let passed_at = stored(&ns, &name).await[0]["passedAt"].take();

    edit(NOT_YET).await;
    caller.call("POST", &format!("sessions/{name}/reset?wait=120")).await.ok();
    let again = caller.check(&name, "one").await.ok();
    assert_eq!((&again["result"], &again["expected"]), (&json!("Passed"), &wrong["expected"]));
    assert_eq!(caller.call("POST", &dry_run("1/check?dryRun=true")).await.ok()["result"], "NotYet");
    assert_eq!(caller.check(&name, "two").await.ok()["score"], "2/2");
    caller.call("DELETE", &format!("sessions/{name}")).await.ok();
    caller.check(&name, "two").await.problem(409, "Ended", "");
    assert_eq!(
        stored(&ns, &name).await[0],
        json!({"id": "one", "passed": true, "attempts": 3, "passedAt": passed_at})
    );
}

/// The fields that `part` has, with the values that `whole` gives them.
fn as_in(part: &Value, whole: &Value) -> Value {
    match (part, whole) {
        (Value::Object(part), Value::Object(whole)) => {
            part.iter().filter_map(|(key, part)| Some((key.clone(), as_in(part, whole.get(key)?)))).collect()
        }
        (Value::Array(part), Value::Array(whole)) => {
            part.iter().zip(whole).map(|(part, whole)| as_in(part, whole)).collect()
        }
        _ => whole.clone(),
    }
}

#[tokio::test]
async fn the_command_and_the_gateway_give_the_same_gradebook() {
    let ns = Namespace::shared().await;
    lab(&ns, "intro", &[("one", "true"), ("two", NOT_YET)], json!({})).await;
    ns.resource("LabClass", "monday", json!({"lab": "intro", "members": [{"user": "ada"}]})).await;
    ns.reason("LabClass", "monday", "Ready").await;
    let caller = Caller { token: Some(ns.token("labyard-instructor").await), ..Caller::backend(&ns).await };
    let name = caller.start("intro", "ada").await;
    for step in ["one", "two", "two", "two"] {
        caller.check(&name, step).await.ok();
    }
    let printed = ns.labyard(["class", "grades", "monday", "-o", "json"]).await.json();
    let served = caller.call("GET", "classes/monday/grades").await.ok();
    assert_eq!(printed, as_in(&printed, &served));
    assert_eq!(printed["learners"][0]["stuck"], "Checks");
}

#[tokio::test]
async fn a_broken_grader_is_counted_as_broken_even_on_a_passed_step() {
    let ns = Cluster::builder(Node::Simulated).start().await.default_namespace().await;
    lab(&ns, "intro", &[("one", "true")], json!({})).await;
    let caller = Caller::backend(&ns).await;
    let name = caller.start("intro", "alice").await;
    caller.check(&name, "one").await.ok();
    lab(&ns, "intro", &[("one", BROKEN)], json!({})).await;
    assert_eq!(caller.check(&name, "one").await.ok()["result"], "Passed");

    let mut url: reqwest::Url = caller.url("/metrics").parse().unwrap();
    url.set_port(Some(HEALTH_PORT)).unwrap();
    let metrics = caller.http.get(url).send().await.unwrap().text().await.unwrap();
    assert!(metrics.contains(r#"labyard_checks_total{result="CouldNotCheck"} 1"#), "{metrics}");
}

#[tokio::test]
async fn twenty_concurrent_writers_lose_nothing() {
    let ns = Namespace::shared().await;
    lab(&ns, "intro", &[("one", "true"), ("two", NOT_YET)], json!({"lifetime": {"ttl": "1h"}})).await;
    let first = Caller::backend(&ns).await;
    let name = first.start("intro", "alice").await;
    first.check(&name, "one").await.ok();
    let replicas = [first.at_another_replica(&ns).await, first];
    let writer = async |n: usize| {
        for step in ["one", "two"] {
            replicas[n % 2].check(&name, step).await.ok();
        }
    };
    // Extensions make the operator write the same status meanwhile.
    let operator = async {
        for _ in 0..5 {
            replicas[0].post(&format!("sessions/{name}/extend"), json!({"duration": "1m"})).await.ok();
        }
    };
    tokio::join!(join_all((0..20).map(writer)), operator);
    let steps = stored(&ns, &name).await;
    assert_eq!(
        (&steps[0]["attempts"], &steps[0]["passed"], &steps[1]["attempts"]),
        (&json!(21), &json!(true), &json!(20))
    );
}

#[tokio::test]
async fn a_flood_of_checks_is_throttled_per_session() {
    let ns = Namespace::shared().await;
    lab(&ns, "intro", &[("one", "true")], json!({})).await;
    let caller = Caller::backend(&ns).await;
    let (alice, bob) = tokio::join!(caller.start("intro", "alice"), caller.start("intro", "bob"));
    let path = format!("sessions/{alice}/steps/1/check?dryRun=true");
    let replies = join_all((0..150).map(|_| caller.call("POST", &path))).await;
    assert!(replies.iter().filter(|reply| reply.status == 200).count() >= 30);
    let throttled = replies.iter().find(|reply| reply.status == 429).unwrap();
    throttled.problem(429, "Throttled", "");
    assert_eq!(throttled.headers["retry-after"], "1");
    caller.check(&bob, "1").await.ok();
}
