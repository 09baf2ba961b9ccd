//! Pools and quotas take a session's machines as one.

use labyard_tests::{Namespace, condition, eventually, text};
use serde_json::{Value, json};

use super::{POLICY, SESSION, VM, each, pair, start};

async fn quota(ns: &Namespace, hard: Value) {
    let spec = json!({"hard": hard});
    ns.apply(json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": spec}))
        .await;
    ns.wait("ResourceQuota", "q", |quota| quota["status"]["used"].is_object()).await;
}

#[tokio::test]
async fn a_pool_keeps_whole_sets_with_their_port_shut_and_a_session_takes_one() {
    let ns = Namespace::shared().await;
    pair(&ns, json!({})).await;
    ns.resource("LabPool", "p", json!({"lab": "pair", "size": 2})).await;
    let full = async || {
        let is_ready = ns.get("LabPool", "p").await?["status"]["ready"] == 2;
        ns.vms_by_owner().await.remove("LabPool/p").filter(|spares| is_ready && spares.len() == 4)
    };
    let spares = eventually("two sets", full).await;
    assert_eq!(ns.list(POLICY).await.len(), 1);

    let session = start(&ns, "a").await;
    assert_eq!(each(&session, "start"), ["Warm"; 2]);
    assert!(each(&session, "vmName").iter().all(|vm| spares.contains(vm)));
    let refilled = eventually("two sets again", full).await;

    ns.delete("Lab", "pair").await;
    let pool = ns.reason("LabPool", "p", "LabNotFound").await;
    assert_eq!((&pool["status"]["spares"], &ns.vms_by_owner().await["LabPool/p"]), (&json!(2), &refilled));
}

#[tokio::test]
async fn of_two_sessions_that_a_quota_has_room_for_one_and_a_half_of_one_gets_all_and_the_other_none() {
    let ns = Namespace::shared().await;
    quota(&ns, json!({"pods": "3"})).await;
    pair(&ns, json!({})).await;
    let history = ns.history(SESSION).await;
    tokio::join!(ns.session("a", json!({"lab": "pair"})), ns.session("b", json!({"lab": "pair"})));
    let is_ready = |session: &Value| session["status"]["phase"] == "Ready";
    let winner =
        eventually("one to be Ready", async || ns.list(SESSION).await.into_iter().find(is_ready)).await;
    let (winner, loser) = if text(&winner, "/metadata/name") == "a" { ("a", "b") } else { ("b", "a") };

    let waiting = ns.reason(SESSION, loser, "QuotaExceeded").await;
    assert!(text(condition(&waiting, "Ready"), "/message").contains("pods of the ResourceQuota q"));
    assert!(history.of(loser).iter().all(|version| version["status"]["vmName"].is_null()));
    assert_eq!(ns.list(VM).await.len(), 2);
    ns.patch(SESSION, winner, json!({"spec": {"state": "Ended"}})).await;
    ns.ready(loser).await;
}

#[tokio::test]
async fn a_session_gives_its_machines_back_if_a_quota_refuses_one_after_all() {
    let ns = Namespace::shared().await;
    // The operator does not reckon with the policies that open a guest's egress while it provisions.
    quota(&ns, json!({"count/networkpolicies.networking.k8s.io": "2"})).await;
    pair(&ns, json!({"machine": {"image": "simulated/hang-docker"}})).await;
    ns.session("a", json!({"lab": "pair"})).await;
    let has_given_back = |session: &Value| {
        condition(session, "Ready")["message"]
            .as_str()
            .is_some_and(|message| message.contains("has given back"))
    };
    assert_eq!(ns.wait(SESSION, "a", has_given_back).await["status"]["phase"], "Pending");
    eventually("its VMs to go", async || ns.list(VM).await.is_empty().then_some(())).await;
}
