//! Writes whose replies are lost, and starts that cross, through a replica whose API requests the test handles.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::body::Body;
use axum::extract::Request;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use labyard_tests::{Namespace, text};
use serde_json::json;
use tokio::sync::Barrier;

use super::{Caller, lab};

async fn forward(client: &kube::Client, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
    client.send(Request::from_parts(head, body.into())).await.unwrap().map(Body::new)
}

#[tokio::test]
async fn a_write_whose_reply_is_lost_counts_once() {
    let ns = Namespace::shared().await;
    lab(&ns, "intro", &[("one", "true")], json!({"lifetime": {"ttl": "1h"}})).await;
    let (client, lose) = (ns.client.clone(), Arc::new(AtomicBool::new(false)));
    let armed = lose.clone();
    let relay = axum::Router::new().fallback(async move |request: Request| {
        let is_patch = request.method() == Method::PATCH;
        let reply = forward(&client, request).await;
        let is_lost = is_patch && reply.status().is_success() && armed.swap(false, Ordering::SeqCst);
        if is_lost { StatusCode::BAD_GATEWAY.into_response() } else { reply }
    });
    let caller = Caller::backend(&ns).await.at_a_replica_with(kube::Client::new(relay, "default")).await;
    let name = caller.start("intro", "alice").await;

    for action in ["steps/one/check", "extend", "reset"] {
        lose.store(true, Ordering::SeqCst);
        caller.post(&format!("sessions/{name}/{action}"), json!({"duration": "10m"})).await.ok();
        assert!(!lose.load(Ordering::SeqCst), "{action} wrote nothing");
    }
    let session = ns.get("LabSession", &name).await.unwrap();
    let (spec, step) = (&session["spec"], &session["status"]["steps"][0]);
    assert_eq!(
        json!([step["passed"], step["attempts"], spec["ttl"], spec["resets"]]),
        json!([true, 1, "1h10m", 1])
    );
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
    let slow = direct.at_a_replica_with(kube::Client::new(relay, "default")).await;
    let overtake = async {
        gate.wait().await;
        ns.delete("LabSession", text(&old, "/name")).await;
        direct.post("sessions", body.clone()).await.ok();
        gate.wait().await;
    };
    let (reply, ()) = tokio::join!(slow.post("sessions", body.clone()), overtake);

    let sessions = ns.list("LabSession").await;
    let live = sessions.iter().filter(|session| session["spec"]["state"] != "Ended");
    let live: Vec<_> = live.map(|session| text(session, "/metadata/name")).collect();
    assert_eq!((sessions.len(), live), (2, vec![text(&reply.ok(), "/name")]));
}
