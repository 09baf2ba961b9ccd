//! Writes whose replies are lost, and starts that cross, through a replica whose API requests the test handles.

use std::sync::{Arc, Mutex};

use axum::extract::Request;
use axum::http::{Method, StatusCode};
use axum::response::IntoResponse;
use labyard_tests::{Namespace, text};
use serde_json::json;
use tokio::sync::Barrier;

use super::{Caller, forward, lab, serve};

#[tokio::test]
async fn a_write_whose_reply_is_lost_counts_once() {
    let ns = Namespace::shared().await;
    lab(&ns, "intro", &[("one", "true")], json!({"lifetime": {"ttl": "1h"}})).await;
    let (client, fault) = (ns.client.clone(), Arc::new(Mutex::new(None::<StatusCode>)));
    let armed = fault.clone();
    let relay = axum::Router::new().fallback(async move |request: Request| {
        let is_patch = request.method() == Method::PATCH;
        let reply = forward(&client, request).await;
        let lost = armed.lock().unwrap().take_if(|_| is_patch && reply.status().is_success());
        lost.map_or(reply, IntoResponse::into_response)
    });
    let caller = Caller::backend(&ns).await.at_a_replica_with(serve(relay).await).await;

    for code in [StatusCode::BAD_GATEWAY, StatusCode::SERVICE_UNAVAILABLE, StatusCode::GATEWAY_TIMEOUT] {
        let name = caller.start("intro", code.as_str()).await;
        for action in ["steps/one/check", "extend", "reset"] {
            *fault.lock().unwrap() = Some(code);
            caller.post(&format!("sessions/{name}/{action}"), json!({"duration": "10m"})).await.ok();
            assert_eq!(*fault.lock().unwrap(), None, "{action} wrote nothing");
        }
        let session = ns.get("LabSession", &name).await.unwrap();
        let (spec, step) = (&session["spec"], &session["status"]["steps"][0]);
        assert_eq!(
            json!([step["passed"], step["attempts"], spec["ttl"], spec["resets"]]),
            json!([true, 1, "1h10m", 1]),
            "{code}"
        );
    }
}

#[tokio::test]
async fn a_throttled_write_is_not_taken_for_another_that_landed_meanwhile() {
    let ns = Namespace::shared().await;
    lab(&ns, "intro", &[], json!({"lifetime": {"ttl": "1h"}})).await;
    let (client, is_first) = (ns.client.clone(), Arc::new(Mutex::new(true)));
    let relay = axum::Router::new().fallback(async move |request: Request| {
        let is_patch = request.method() == Method::PATCH;
        let reply = forward(&client, request).await;
        // What lands here plays the other caller's extension.
        let is_throttled =
            is_patch && reply.status().is_success() && std::mem::take(&mut *is_first.lock().unwrap());
        if is_throttled { StatusCode::TOO_MANY_REQUESTS.into_response() } else { reply }
    });
    let caller = Caller::backend(&ns).await.at_a_replica_with(serve(relay).await).await;
    let name = caller.start("intro", "alice").await;
    caller.post(&format!("sessions/{name}/extend"), json!({"duration": "10m"})).await.ok();
    assert_eq!(ns.get("LabSession", &name).await.unwrap()["spec"]["ttl"], "1h20m");
}

#[tokio::test]
async fn two_starts_around_the_deletion_of_an_ended_session_leave_one_live() {
    let ns = Namespace::shared().await;
    lab(&ns, "intro", &[], json!({"machine": {"image": "simulated/hang-images"}})).await;
    let (direct, body) = (Caller::backend(&ns).await, json!({"lab": "intro", "user": "alice"}));
    let old = direct.post("sessions", body.clone()).await.ok();
    direct.call("DELETE", &format!("sessions/{}", text(&old, "/name"))).await.ok();

    let (client, gate) = (ns.client.clone(), Arc::new(Barrier::new(2)));
    let held = gate.clone();
    let relay = axum::Router::new().fallback(async move |request: Request| {
        if request.method() == Method::POST && request.uri().path().ends_with("/labsessions") {
            held.wait().await;
            held.wait().await;
        }
        forward(&client, request).await
    });
    let slow = direct.at_a_replica_with(serve(relay).await).await;
    let overtake = async {
        gate.wait().await;
        ns.delete("LabSession", text(&old, "/name")).await;
        // A gateway's cache may still hold the deleted session, and it would then choose the same name.
        ns.labyard(["start", "intro", "--user", "alice"]).await.success();
        gate.wait().await;
    };
    let (reply, ()) = tokio::join!(slow.post("sessions", body.clone()), overtake);

    let sessions = ns.list("LabSession").await;
    let live = sessions.iter().filter(|session| session["spec"]["state"] != "Ended");
    let live: Vec<_> = live.map(|session| text(session, "/metadata/name")).collect();
    assert_eq!((sessions.len(), live), (2, vec![text(&reply.ok(), "/name")]));
}
