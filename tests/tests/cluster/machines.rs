//! Sessions of several machines: their start, their private network, and what happens when one of them goes.

mod room;

use std::net::SocketAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::FutureExt;
use labyard_protocol::{Agent, Check, GuestState, PORT, StageState};
use labyard_tests::{Namespace, concurrently, condition, eventually, text, time};
use serde_json::{Value, json};

const SESSION: &str = "LabSession";
const VM: &str = "VirtualMachine";
const VMI: &str = "VirtualMachineInstance";
const POLICY: &str = "NetworkPolicy";

/// The Lab `pair`, of the machines `control` and `web`, with these fields besides.
async fn pair(ns: &Namespace, mut spec: Value) {
    spec["machines"] = json!([{"name": "control"}, {"name": "web", "setup": "true", "machine": {"cpu": 1}}]);
    ns.resource("Lab", "pair", spec).await;
}

async fn start(ns: &Namespace, name: &str) -> Value {
    ns.session(name, json!({"lab": "pair"})).await;
    ns.ready(name).await
}

/// This field of each of a session's machines.
fn each(session: &Value, field: &str) -> Vec<String> {
    let machines = session["status"]["machines"].as_array().into_iter().flatten();
    machines.map(|machine| machine[field].as_str().unwrap_or_default().to_owned()).collect()
}

fn generation(session: &Value) -> u64 {
    session["status"]["privateNetwork"]["generation"].as_u64().unwrap_or(0)
}

async fn rejoined(ns: &Namespace, before: &Value) -> Value {
    let is_back =
        |session: &Value| session["status"]["phase"] == "Ready" && generation(session) > generation(before);
    ns.wait(SESSION, text(before, "/metadata/name"), is_back).await
}

async fn state(ns: &Namespace, vm: &str) -> GuestState {
    agent(ns, vm).await.state().await.unwrap()
}

async fn agent(ns: &Namespace, vm: &str) -> Agent {
    let (service, secret) = (ns.get("Service", vm).await.unwrap(), ns.get("Secret", vm).await.unwrap());
    let token = String::from_utf8(BASE64_STANDARD.decode(text(&secret, "/data/token")).unwrap()).unwrap();
    let address = SocketAddr::new(text(&service, "/spec/clusterIP").parse().unwrap(), PORT);
    Agent::new(address, token)
}

/// The instances that a version of the private network's policy admits.
fn admitted(policy: &Value) -> Value {
    policy["spec"]["podSelector"]["matchExpressions"][1]["values"].clone()
}

#[tokio::test]
async fn a_lab_with_bad_machines_is_refused_at_apply() {
    let ns = Namespace::shared().await;
    let named = |names: &[&str]| names.iter().map(|name| json!({"name": name})).collect::<Vec<_>>();
    let step = json!([{"id": "one", "title": "One", "task": "", "check": "true", "machine": "db"}]);
    for (spec, cause) in [
        (json!({"machines": named(&["web", "web"])}), "a name of its own"),
        (json!({"machines": named(&["Web_1"])}), "a machine name such as web-1"),
        (json!({"machines": named(&["localhost"])}), "localhost cannot be"),
        (json!({"machines": named(&["a", "b", "c", "d", "e", "f"])}), "at most 5"),
        (json!({"machines": named(&["web"]), "steps": step}), "not in `machines`"),
        (json!({"steps": step}), "not in `machines`"),
    ] {
        let lab =
            json!({"apiVersion": "labyard.dev/v1", "kind": "Lab", "metadata": {"name": "bad"}, "spec": spec});
        let refusal = ns.try_apply(lab).await.unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[tokio::test]
async fn five_machines_join_and_become_ready_at_once_and_a_standard_one_keeps_its_one_port() {
    let ns = Namespace::shared().await;
    let history = ns.history(SESSION).await;
    let names = ["a", "b", "c", "d", "e"];
    ns.resource("Lab", "five", json!({"machines": names.map(|name| json!({"name": name})), "setup": "true"}))
        .await;
    ns.session("five", json!({"lab": "five"})).await;
    ns.session("plain", json!({})).await;
    let (session, plain) = (ns.ready("five").await, ns.ready("plain").await);

    let vms = each(&session, "vmName");
    assert_eq!(
        (each(&session, "name"), text(&session, "/status/vmName")),
        (names.map(String::from).into(), &*vms[0])
    );
    for (index, vm) in vms.iter().enumerate() {
        let GuestState { joined, setup, .. } = state(&ns, vm).await;
        assert_eq!((joined.unwrap().tools.state, setup.is_some()), (StageState::Succeeded, index == 0));
        let port = &ns.get("Service", vm).await.unwrap()["spec"]["ports"][1];
        assert_eq!((&port["port"], &port["protocol"]), (&json!(7475), &json!("UDP")));
    }
    let policy = ns.get(POLICY, &format!("{}-network", vms[0])).await.unwrap();
    assert_eq!(admitted(&policy), json!(each(&session, "readyGuest")));
    let first = history.first("five", |session| each(session, "phase").contains(&"Ready".into())).await;
    assert_eq!(each(&first, "phase"), ["Ready"; 5]);

    assert!(plain["status"]["machines"].is_null() && plain["status"]["privateNetwork"].is_null());
    let service = ns.get("Service", text(&plain, "/status/vmName")).await.unwrap();
    assert_eq!((service["spec"]["ports"].as_array().unwrap().len(), ns.list(POLICY).await.len()), (1, 2));

    ns.patch(SESSION, "five", json!({"spec": {"state": "Ended"}})).await;
    ns.gone(POLICY, text(&policy, "/metadata/name")).await;
    eventually("its VMs to go", async || (ns.list(VM).await.len() == 1).then_some(())).await;
}

#[tokio::test]
async fn a_machine_that_is_lost_restarted_or_rebooted_rejoins_while_the_other_stays_ready() {
    let ns = Namespace::shared().await;
    pair(&ns, json!({})).await;
    let first = start(&ns, "a").await;
    let (history, vms) = (ns.history(SESSION).await, each(&first, "vmName"));

    ns.delete(VMI, &vms[1]).await;
    let second = rejoined(&ns, &first).await;
    let lost = history.first("a", |session| condition(session, "Ready")["reason"] == "GuestLost").await;
    assert!(text(condition(&lost, "Ready"), "/message").starts_with("Machine web: "), "{lost:#}");
    assert_eq!(second["status"]["machines"][1]["guestsLost"], 1);
    assert!(state(&ns, &vms[1]).await.setup.is_some(), "its new disk had no setup");

    ns.patch(SESSION, "a", json!({"spec": {"machineRestarts": {"web": 1}}})).await;
    let third = rejoined(&ns, &second).await;
    assert_ne!(each(&third, "readyGuest")[1], each(&second, "readyGuest")[1]);
    let web = &third["status"]["machines"][1];
    assert_eq!((&web["observedRestarts"], &web["guestsLost"]), (&json!(1), &json!(1)));

    ns.delete("Service", &vms[1]).await;
    let fourth = rejoined(&ns, &third).await;
    assert_eq!(each(&fourth, "readyGuest"), each(&third, "readyGuest"));

    let revision = state(&ns, &vms[0]).await.revision;
    ns.labyard(["exec", "a", "--", "reboot"]).await.success();
    eventually("the guest that rebooted to join again", async || {
        let state = state(&ns, &vms[0]).await;
        let joined = state.joined.filter(|joined| joined.tools.state == StageState::Succeeded)?;
        (state.revision > revision && u64::from(joined.generation) == generation(&fourth)).then_some(())
    })
    .await;
    ns.ready("a").await;
    for version in history.of("a") {
        assert_eq!(each(&version, "phase")[0], "Ready", "{version:#}");
        assert_eq!(each(&version, "readyGuest")[0], each(&first, "readyGuest")[0]);
    }

    ns.patch(SESSION, "a", json!({"spec": {"restarts": 1}})).await;
    let fifth = each(&rejoined(&ns, &fourth).await, "readyGuest");
    assert!(each(&fourth, "readyGuest").iter().all(|guest| !fifth.contains(guest)));
    ns.patch(SESSION, "a", json!({"spec": {"resets": 1}})).await;
    ns.wait(SESSION, "a", |session| session["status"]["observedResets"] == 1).await;
    assert!(each(&ns.ready("a").await, "vmName").iter().all(|vm| !vms.contains(vm)));
    eventually("the earlier VMs to go", async || (ns.list(VM).await.len() == 2).then_some(())).await;
}

#[tokio::test]
async fn the_session_names_the_machine_that_holds_it_up_and_why() {
    let ns = &Namespace::shared().await;
    let cases = [
        ("no-vxlan", "VxlanMissing", "module vxlan"),
        ("fail-join", "JoinFailed", "The log ends:\nSimulating join"),
        ("old-agent", "AgentOutdated", "Bake this image again"),
        ("drops-udp", "PrivateNetworkBlocked", "no answer from control, web"),
        ("small-mtu", "PacketsTooLarge", "MTU"),
        ("fail-setup", "SetupFailed", "setup"),
        ("no-isolation", "PolicyNotEnforced", "NetworkPolicy"),
    ];
    let case = async |(fault, reason, advice): (&str, &str, &str)| {
        let db = json!({"name": "db", "setup": "true", "machine": {"image": format!("simulated/{fault}")}});
        let machines = json!([{"name": "control"}, {"name": "web"}, db]);
        ns.resource("Lab", fault, json!({"machines": machines, "setup": "true"})).await;
        ns.session(fault, json!({"lab": fault})).await;
        let names_db = |session: &Value| {
            let ready = condition(session, "Ready");
            ready["reason"] == reason && text(ready, "/message").starts_with("Machine db: ")
        };
        let session = ns.wait(SESSION, fault, names_db).await;
        assert!(text(condition(&session, "Ready"), "/message").contains(advice), "{session:#}");
        assert!(!each(&session, "phase").contains(&"Ready".into()) && session["status"]["inUse"].is_null());
        let stages = session["status"]["stages"].as_array().into_iter().flatten();
        assert!(
            stages.into_iter().all(|stage| stage["name"] != "setup"),
            "the Lab's setup did not come last"
        );
        if matches!(fault, "old-agent" | "no-isolation") {
            assert!(ns.get(POLICY, &format!("{}-network", text(&session, "/status/vmName"))).await.is_none());
        }
    };
    concurrently(cases.map(|fault| case(fault).boxed_local())).await;
}

#[tokio::test]
async fn hand_edits_to_any_machine_or_to_the_policy_are_reported_and_repaired() {
    let ns = Namespace::shared().await;
    pair(&ns, json!({})).await;
    ns.session("a", json!({"lab": "pair", "drift": {"policy": "Report"}})).await;
    let vms = each(&ns.ready("a").await, "vmName");
    let policy = format!("{}-network", vms[0]);
    let intact = ns.get(POLICY, &policy).await.unwrap()["spec"].take();
    assert_eq!(ns.labyard(["drift"]).await.success(), "OK\n");

    ns.patch(POLICY, &policy, json!({"spec": {"ingress": [{}]}})).await;
    ns.patch("Service", &vms[1], json!({"spec": {"selector": {"app": "other"}}})).await;
    let edited = [format!("NetworkPolicy/{policy}"), format!("Service/{}", vms[1])];
    let names_both = |report: &str| edited.iter().all(|object| report.contains(object));
    ns.wait(SESSION, "a", |session| names_both(text(condition(session, "InSync"), "/message"))).await;
    assert!(names_both(&ns.labyard(["drift"]).await.exits(2)));

    ns.patch(SESSION, "a", json!({"spec": {"drift": {"policy": "Repair"}}})).await;
    ns.wait(POLICY, &policy, |policy| policy["spec"] == intact).await;
    ns.delete(POLICY, &policy).await;
    ns.wait(POLICY, &policy, |policy| policy["spec"] == intact).await;
    assert_eq!(ns.labyard(["drift"]).await.success(), "OK\n");
}

#[tokio::test]
async fn a_session_that_lost_its_status_or_was_orphaned_adopts_every_machine_into_its_place() {
    let ns = Namespace::shared().await;
    pair(&ns, json!({})).await;
    let first = start(&ns, "a").await;
    let erase =
        ["patch", "labsession", "a", "--subresource=status", "--type=merge", "-p", r#"{"status":null}"#];
    ns.kubectl(erase).await.success();
    let second = rejoined(&ns, &first).await;
    ns.kubectl(["delete", "labsession", "a", "--cascade=orphan"]).await.success();
    ns.session("a", json!({"lab": "pair", "machineRestarts": {"web": 3}})).await;
    let third = rejoined(&ns, &second).await;
    for field in ["name", "vmName", "readyGuest"] {
        assert_eq!([each(&second, field), each(&third, field)], [each(&first, field), each(&first, field)]);
    }
}

#[tokio::test]
async fn all_disks_outlast_a_stop_and_go_to_a_review_and_then_to_the_next_session() {
    let ns = Namespace::shared().await;
    pair(&ns, json!({"machine": {"disk": {"type": "Persistent"}}, "lifetime": {"keepDisk": "1h"}})).await;
    ns.session("a", json!({"lab": "pair", "user": "ada"})).await;
    let first = ns.ready("a").await;
    ns.patch(SESSION, "a", json!({"spec": {"state": "Stopped"}})).await;
    let stopped = ns.wait(SESSION, "a", |session| session["status"]["phase"] == "Stopped").await;
    assert_eq!((each(&stopped, "phase"), ns.list(VMI).await.len()), (vec!["Stopped".into(); 2], 0));
    ns.patch(SESSION, "a", json!({"spec": {"state": "Running"}})).await;
    assert_eq!(each(&rejoined(&ns, &first).await, "readyDisk"), each(&first, "readyDisk"));

    for (last, next, relation) in [("a", "review", "reviews"), ("review", "b", "continues")] {
        ns.patch(SESSION, last, json!({"spec": {"state": "Ended"}})).await;
        eventually("the VMs to go", async || ns.list(VM).await.is_empty().then_some(())).await;
        ns.session(next, json!({"lab": "pair", "user": "ada", relation: "a"})).await;
        assert_eq!(each(&ns.ready(next).await, "readyDisk"), each(&first, "readyDisk"), "{relation}");
    }
}

#[tokio::test]
async fn an_ephemeral_disk_on_any_machine_is_guarded_from_a_stop_and_by_protect() {
    let ns = Namespace::shared().await;
    let machines = json!([{"name": "kept", "machine": {"disk": {"type": "Persistent"}}}, {"name": "web"}]);
    ns.resource("Lab", "mixed", json!({"machines": machines})).await;
    ns.session("a", json!({"lab": "mixed", "protect": true})).await;
    ns.ready("a").await;
    let edit = |spec: Value| {
        ns.kubectl(["patch", "labsession", "a", "--type=merge", "-p", &json!({"spec": spec}).to_string()])
    };
    edit(json!({"state": "Stopped"})).await.fails_with("stopping would lose");
    edit(json!({"restarts": 1})).await.fails_with("protected");
    edit(json!({"machineRestarts": {"web": 1}})).await.fails_with("protected");
    edit(json!({"machineRestarts": {"kept": 1}})).await.success();
    edit(json!({"protect": false})).await.success();
}

#[tokio::test]
async fn work_on_any_machine_keeps_the_session_from_being_idle() {
    let ns = Namespace::shared().await;
    pair(&ns, json!({})).await;
    ns.session("a", json!({"lab": "pair", "idleTimeout": "20s"})).await;
    let ready = ns.ready("a").await;
    let web = agent(&ns, &each(&ready, "vmName")[1]).await;
    let check: Check =
        serde_json::from_value(json!({"script": "true", "timeoutSeconds": 1, "timeScale": 1})).unwrap();
    let session = eventually("the expiry to move", async || {
        web.check(&check).await.unwrap();
        ns.get(SESSION, "a").await.filter(|session| time(session, "expiresAt") > time(&ready, "expiresAt"))
    })
    .await;
    assert_eq!(session["status"]["phase"], "Ready");
}
