//! Reading from shared watches: what it spares the API server, and what stays true when a watch lags or fails.

use std::sync::{Arc, Mutex};

use axum::body::Body;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use futures::StreamExt;
use labyard_tests::{Namespace, eventually, text};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::links::{closes, room};
use super::{Caller, Reply, forward, serve};

#[derive(Clone, Copy, PartialEq)]
enum Watches {
    Flow,
    Stall,
    Fail,
}

/// What lies between a replica and the API server.
#[derive(Clone)]
pub(super) struct Relay {
    requests: Arc<Mutex<Vec<String>>>,
    watches: watch::Sender<Watches>,
}

impl Relay {
    /// The same caller at a new replica, and that replica's relay.
    pub(super) async fn replica(ns: &Namespace, caller: &Caller) -> (Caller, Self) {
        let relay = Self { requests: Arc::default(), watches: watch::Sender::new(Watches::Flow) };
        let (client, shared) = (ns.client.clone(), relay.clone());
        let router = axum::Router::new().fallback(async move |request: Request| {
            if !request.uri().to_string().contains("watch=true") {
                shared.requests.lock().unwrap().push(format!("{} {}", request.method(), request.uri()));
                return forward(&client, request).await;
            }
            if *shared.watches.borrow() == Watches::Fail {
                return StatusCode::BAD_GATEWAY.into_response();
            }
            forward(&client, request).await.map(|body| shared.gated(body))
        });
        (caller.at_a_replica_with(serve(router).await).await, relay)
    }

    fn gated(&self, body: Body) -> Body {
        let (gate, mut failure) = (self.watches.clone(), self.watches.subscribe());
        let chunks = body.into_data_stream().then(move |chunk| {
            let mut gate = gate.subscribe();
            async move {
                gate.wait_for(|state| *state == Watches::Flow).await.ok();
                chunk
            }
        });
        let failed = async move { failure.wait_for(|state| *state == Watches::Fail).await.is_ok() };
        Body::from_stream(chunks.take_until(failed))
    }

    /// The requests other than watches since the last call, as `METHOD /path?query`.
    pub(super) fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }

    /// Returns once `reads` need no request, which is when the lists behind them are in.
    async fn until_cached(&self, reads: impl AsyncFn()) {
        eventually("reads from the cache", async || {
            self.take_requests();
            reads().await;
            self.take_requests().is_empty().then_some(())
        })
        .await;
    }
}

/// Server-sent events.
struct Events {
    reply: reqwest::Response,
    unread: String,
}

impl Events {
    async fn open(caller: &Caller, path: &str) -> Self {
        let reply = caller.request("GET", path).send().await.unwrap().error_for_status().unwrap();
        Self { reply, unread: String::new() }
    }

    /// The data of the next event of this name that is `wanted`.
    async fn next(&mut self, name: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let Some(end) = self.unread.find("\n\n") else {
                let chunk =
                    tokio::time::timeout(std::time::Duration::from_secs(120), self.reply.chunk()).await;
                self.unread +=
                    std::str::from_utf8(&chunk.unwrap().unwrap().expect("the stream closed")).unwrap();
                continue;
            };
            let event: String = self.unread.drain(..end + 2).collect();
            let data = event.strip_prefix(&format!("event: {name}\ndata: "));
            if let Some(data) = data.map(|data| serde_json::from_str(data).unwrap()).filter(&wanted) {
                return data;
            }
        }
    }
}

/// Starts the class `monday`, and gives the link of its member cy and the name of their session.
async fn class(ns: &Namespace, staff: &Caller) -> (Caller, String) {
    let members = json!([{"user": "cy"}, {"user": "di"}]);
    staff.put("classes/monday", json!({"lab": "intro", "members": members})).await.ok();
    ns.wait("LabClass", "monday", |class| class["status"]["ready"] == 2).await;
    let member = staff.holding(&staff.post("classes/monday/members/link", json!({"user": "cy"})).await.ok());
    let name = text(&member.call("GET", "classes/monday/member").await.ok(), "/session/name").to_owned();
    (member, name)
}

#[tokio::test]
async fn a_learners_reads_and_streams_ask_the_api_server_nothing_and_a_start_lists_nothing() {
    let (ns, _) = room().await;
    let (staff, relay) = Relay::replica(&ns, &Caller::instructor(&ns).await).await;
    let (ada, (member, own)) = (staff.linked("sessions/ada/link").await, class(&ns, &staff).await);
    let reads = async || {
        for (caller, session) in [(&ada, "ada"), (&member, &*own)] {
            caller.call("GET", &format!("sessions/{session}")).await.ok();
            caller.call("GET", &format!("sessions/{session}/lab")).await.ok();
            Events::open(caller, &format!("sessions/{session}/events")).await.next("session", |_| true).await;
        }
        member.call("GET", "classes/monday/member").await.ok();
        ada.terminal_from(&ada.gateway).await.unwrap();
    };
    relay.until_cached(reads).await;
    let mut events = Events::open(&ada, "sessions/ada/events").await;
    ns.patch("LabSession", "ada", json!({"spec": {"resets": 1}})).await;
    events.next("session", |session| session["machine"]["resets"] == 1 && session["ready"] == true).await;
    assert_eq!(relay.take_requests(), [""; 0]);

    let ended = staff.start("intro", "eve").await;
    staff.call("DELETE", &format!("sessions/{ended}")).await.ok();
    let live = staff.start("intro", "eve").await;
    assert!(live != ended && live == staff.start("intro", "eve").await);
    assert!(!relay.take_requests().iter().any(|request| request.contains("Selector")));
}

#[tokio::test]
async fn members_who_come_to_a_new_replica_share_its_list() {
    let (ns, _) = room().await;
    let staff = Caller::instructor(&ns).await.at_another_replica(&ns).await;
    let (member, own) = class(&ns, &staff).await;
    let (member, relay) = Relay::replica(&ns, &member).await;
    for reply in futures::future::join_all((0..10).map(|_| member.call("GET", "classes/monday/member"))).await
    {
        assert_eq!(reply.ok()["session"]["name"], own);
    }
    let requests = relay.take_requests();
    assert!(!requests.iter().any(|request| request.contains("fieldSelector")), "{requests:#?}");
}

#[tokio::test]
async fn a_caller_reads_their_own_writes_while_the_watches_stall() {
    let (ns, _) = room().await;
    let (staff, relay) = Relay::replica(&ns, &Caller::instructor(&ns).await).await;
    let (ada, bob) = (staff.linked("sessions/ada/link").await, staff.linked("sessions/bob/link").await);
    let stall = async || {
        relay.watches.send_replace(Watches::Flow);
        relay.until_cached(async || drop(bob.call("GET", "sessions/bob").await.ok())).await;
        relay.watches.send_replace(Watches::Stall);
    };
    stall().await;
    ada.check("ada", "one").await.ok();
    assert_eq!(ada.call("GET", "sessions/ada").await.ok()["score"], "1/2");

    stall().await;
    ns.session("new", json!({"lab": "intro", "user": "eve"})).await;
    staff.call("GET", "sessions/new").await.ok();
    ns.patch("LabSession", "ada", json!({"spec": {"reference": "by kubectl"}})).await;
    let reference = async |request| Reply::to(request).await.ok()["reference"].take();
    assert_eq!(reference(staff.request("GET", "sessions/ada")).await, Value::Null);
    assert_eq!(
        reference(staff.request("GET", "sessions/ada").header("cache-control", "no-cache")).await,
        "by kubectl"
    );

    stall().await;
    let terminal = ada.terminal_from(&ada.gateway).await.unwrap();
    staff.call("DELETE", "sessions/ada/link").await.ok();
    ada.call("GET", "sessions/ada").await.problem(401, "LinkRevoked", "revoked");
    closes("a revoked terminal", terminal).await;

    stall().await;
    staff.post("erase", json!({"user": "eve"})).await.ok();
    staff.call("GET", "sessions/new").await.problem(404, "NotFound", "new");
}

#[tokio::test]
async fn another_replicas_links_and_revocations_hold_when_the_watches_stall_or_fail() {
    let (ns, backend) = room().await;
    let (here, relay) = Relay::replica(&ns, &backend).await;
    let there = backend.at_another_replica(&ns).await;
    let link = async || here.holding(&there.call("POST", "sessions/ada/link").await.ok());
    let mut ada = link().await;
    for watches in [Watches::Flow, Watches::Stall, Watches::Fail] {
        relay.watches.send_replace(Watches::Flow);
        relay.until_cached(async || drop(ada.call("GET", "sessions/ada").await.ok())).await;
        relay.watches.send_replace(watches);
        there.call("DELETE", "sessions/ada/link").await.ok();
        if watches != Watches::Stall {
            ada.refusal("sessions/ada").await.problem(401, "LinkRevoked", "revoked");
        }
        ada = link().await;
        ada.call("GET", "sessions/ada").await.ok();
    }
}

#[tokio::test]
async fn a_class_stream_sends_what_changed_until_its_link_or_class_goes() {
    let (ns, _) = room().await;
    let staff = Caller::instructor(&ns).await;
    let (member, own) = class(&ns, &staff).await;
    let instructor = staff.linked("classes/monday/link").await;
    assert_eq!(member.call("GET", "classes/monday/events").await.status, 403);
    let mut events = Events::open(&instructor, "classes/monday/events").await;
    assert_eq!(events.next("class", |_| true).await["learners"][1]["user"], "di");

    member.check(&own, "one").await.ok();
    let pass = events.next("learner", |row| row["passed"] == 1).await;
    assert_eq!((&pass["user"], pass["steps"].as_array().unwrap().len()), (&json!("cy"), 1));
    assert_eq!((&pass["session"]["score"], &pass["session"]["name"]), (&json!("1/2"), &Value::Null));
    staff.put("classes/monday/members", json!({"members": [{"user": "cy"}, {"user": "al"}]})).await.ok();
    events.next("class", |class| class["learners"][0]["user"] == "al").await;
    ns.patch("Lab", "intro", json!({"spec": {"title": "Edited"}})).await;
    events.next("class", |class| class["title"] == "Edited").await;

    let brief = staff.linked("classes/monday/link?lifetime=3s").await;
    let mut by_token = Events::open(&staff, "classes/monday/events").await;
    // On a very slow host it has expired already, and the reply is a refusal.
    closes(
        "an expired stream",
        brief.request("GET", "classes/monday/events").send().await.unwrap().bytes_stream(),
    )
    .await;
    staff.call("DELETE", "classes/monday/link").await.ok();
    closes("a revoked stream", events.reply.bytes_stream()).await;
    ns.delete("LabClass", "monday").await;
    assert_eq!(by_token.next("deleted", |_| true).await["name"], "monday");
}

#[tokio::test]
async fn a_member_who_leaves_the_roster_loses_their_stream_even_if_their_session_stays() {
    let (ns, _) = room().await;
    let staff = Caller::instructor(&ns).await;
    let (member, own) = class(&ns, &staff).await;
    ns.patch("LabSession", &own, json!({"spec": {"protect": true}})).await;
    let events = Events::open(&member, &format!("sessions/{own}/events")).await;
    staff.put("classes/monday/members", json!({"members": [{"user": "di"}]})).await.ok();
    closes("a former member's stream", events.reply.bytes_stream()).await;
    assert_eq!(ns.get("LabSession", &own).await.unwrap()["status"]["phase"], "Ready");
}
