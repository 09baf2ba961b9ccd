//! One caller cannot take the gateway from another, and a shutdown takes nobody's pass.

use futures::future::join_all;
use futures::{StreamExt, stream};
use labyard_api::names::{GATEWAY_PORT, HEALTH_PORT};
use labyard_tests::{Cluster, Node, eventually};
use nix::sys::signal::Signal;
use serde_json::json;

use super::cache::Relay;
use super::links::{closes, room};
use super::{Caller, Reply, lab};

pub(super) async fn refusals(caller: &Caller, limit: &str) -> u64 {
    let health = caller.gateway.replace(&format!(":{GATEWAY_PORT}"), &format!(":{HEALTH_PORT}"));
    let metrics = caller.http.get(format!("{health}/metrics")).send().await.unwrap().text().await.unwrap();
    let series = format!("labyard_gateway_refusals_total{{limit=\"{limit}\"}} ");
    metrics.lines().find_map(|line| line.strip_prefix(&series)).unwrap().parse().unwrap()
}

#[tokio::test]
async fn a_flood_slows_only_its_own_link() {
    let (_ns, backend) = room().await;
    let (flooder, bob) =
        (backend.linked("sessions/ada/link").await, backend.linked("sessions/bob/link").await);
    let replies =
        stream::repeat(()).take(5000).map(|()| flooder.call("GET", "sessions/ada")).buffer_unordered(16);
    let replies: Vec<Reply> =
        replies.take_while(|reply| std::future::ready(reply.status == 200)).collect().await;
    assert!((184..5000).contains(&replies.len()), "{}", replies.len());
    let again = join_all((0..30).map(|_| flooder.call("GET", "sessions/ada"))).await;
    let refusal = again.iter().find(|reply| reply.status == 429).unwrap();
    refusal.problem(429, "Throttled", "200 at once, then 20 a second");
    assert_eq!(refusal.headers["retry-after"], "1");
    assert!(refusals(&backend, "link_rate").await > 0);
    bob.call("GET", "sessions/bob").await.ok();
    backend.call("GET", "sessions/ada").await.ok();
}

#[tokio::test]
async fn a_learners_resets_and_restarts_cool_down_whichever_link_they_use() {
    let (ns, backend) = room().await;
    for action in ["restart", "reset"] {
        let path = format!("sessions/ada/{action}");
        let mut statuses = Vec::new();
        for hours in 1..=4 {
            let ada = backend.linked(&format!("sessions/ada/link?lifetime={hours}h")).await;
            statuses.push(ada.call("POST", &path).await.status);
        }
        assert_eq!(statuses, [200, 200, 429, 429]);
        backend.call("POST", &path).await.ok();
    }
    let spec = ns.get("LabSession", "ada").await.unwrap()["spec"].take();
    assert_eq!((&spec["resets"], &spec["restarts"]), (&json!(3), &json!(3)));
    backend.linked("sessions/bob/link").await.call("POST", "sessions/bob/reset").await.ok();
}

#[tokio::test]
async fn staff_have_a_slot_when_a_link_has_taken_all_of_its_own() {
    let (_ns, backend) = room().await;
    let ada = backend.linked("sessions/ada/link").await;
    let mut streams = Vec::new();
    for _ in 0..64 {
        streams.push(ada.request("GET", "sessions/ada/events").send().await.unwrap());
    }
    assert_eq!(streams.iter().filter(|stream| stream.status() == 200).count(), 48);
    backend.check("ada", "one").await.ok();
    streams.clear();
    eventually("a free slot", async || (ada.check("ada", "one").await.status == 200).then_some(())).await;
}

#[tokio::test]
async fn made_up_tokens_cost_a_bounded_number_of_reviews_and_keep_no_known_caller_out() {
    let (ns, backend) = room().await;
    let (backend, relay) = Relay::replica(&ns, &backend).await;
    let reviews = || relay.take_requests().iter().filter(|request| request.contains("tokenreviews")).count();
    for reply in join_all((0..50).map(|_| backend.call("GET", "sessions/ada"))).await {
        reply.ok();
    }
    assert!(reviews() <= 2, "requests with one token share its review");

    let mut known = vec![backend.clone()];
    for _renewal in 0..5 {
        let token = ns.kubectl(["create", "token", "labyard-backend"]).await.success();
        known.push(Caller { token: Some(token.trim().into()), ..backend.clone() });
    }
    let made_up = stream::iter(0..100_000).map(|serial| {
        // A backend's own claims, under a signature that is made up.
        let claims = backend.token.as_ref().unwrap().rsplit_once('.').unwrap().0;
        let stranger = Caller { token: Some(format!("{claims}.{serial:08}")), ..backend.clone() };
        async move { stranger.call("GET", "sessions/ada").await.status }
    });
    let mut statuses = made_up.buffer_unordered(64).enumerate();
    let (sent, _) =
        statuses.by_ref().filter(|(_, status)| std::future::ready(*status == 429)).next().await.unwrap();
    for reply in join_all(known.iter().map(|caller| caller.call("GET", "sessions/ada"))).await {
        reply.ok();
    }
    assert!(sent > 300, "a class with a token each would be refused after {sent}");
}

#[tokio::test]
async fn a_shutdown_closes_streams_and_finishes_a_check_whose_caller_has_gone() {
    let ns = Cluster::builder(Node::Sandbox).start().await.namespace().await;
    // Longer than the time that a shutdown gives other requests.
    let check = "touch /root/begun; sleep 15";
    lab(&ns, "intro", &[("one", check)], json!({})).await;
    let backend = Caller::backend(&ns).await;
    let name = backend.start("intro", "ada").await;
    let agent = ns.agent(&name).await;
    let events = backend.request("GET", &format!("sessions/{name}/events")).send().await.unwrap();
    let begun = eventually("the check to begin", async || agent.download("/root/begun").await.ok().map(drop));
    tokio::select! {
        reply = backend.check(&name, "one") => panic!("{reply:?}"),
        () = begun => {}
    }

    ns.cluster.signal("operator", Signal::SIGTERM).await;
    closes("the stream", events.bytes_stream()).await;
    eventually("the operator to end", async || ns.cluster.pid("operator").await.is_none().then_some(()))
        .await;
    assert_eq!(ns.get("LabSession", &name).await.unwrap()["status"]["score"], "1/1");
}
