//! The `labyard` command against a real API server and the simulated node.

use std::process::Stdio;

use labyard_tests::{Namespace, eventually, faulty};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader, Lines};

fn lab(name: &str, checks: &[(&str, &str)]) -> Value {
    let step =
        |(id, check): &(&str, &str)| json!({"id": id, "title": "A step", "task": "Do it.", "check": check});
    let spec = json!({"lifetime": {"ttl": "1h", "maxTtl": "2h"}, "steps": checks.iter().map(step).collect::<Vec<_>>()});
    json!({"apiVersion": "labyard.dev/v1", "kind": "Lab", "metadata": {"name": name}, "spec": spec})
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

async fn read_until(lines: &mut Lines<BufReader<impl AsyncRead + Unpin>>, parts: &[&str]) {
    eventually(&format!("a line with {parts:?}"), async || {
        let line = lines.next_line().await.unwrap().expect("the command ended early");
        parts.iter().all(|part| line.contains(part)).then_some(())
    })
    .await;
}

#[tokio::test]
async fn start_shows_the_stages_and_is_safe_to_repeat() {
    let ns = Namespace::shared().await;
    ns.apply(lab("intro", &[])).await;
    let start = ["start", "intro", "--user", "山田 \"$(id)\"\x1b[2J\nx", "--wait"];
    let first = ns.labyard(start).await;
    let name = first.success().trim().to_owned();
    assert_has(
        &first.stderr,
        &["self-test: done", "Inventory", &format!("labyard shell {name} -n {}", ns.name)],
    );
    assert_eq!(ns.labyard(start).await.success().trim(), name);

    let listed = ns.labyard(["list"]).await.success();
    assert_eq!(listed.lines().count(), 2);
    assert_has(&listed, &[&name, "山田 \"$(id)\" x", "Ready"]);
    assert_eq!(ns.labyard(["list", "-o", "json"]).await.json()["items"][0]["spec"]["user"], start[3]);
    assert_has(&ns.labyard(["list", "-A"]).await.success(), &["NAMESPACE", &ns.name]);

    ns.labyard(["start", "--name", &name]).await.fails_with("is for another lab or user");
    ns.labyard(["start", "intr"]).await.fails_with("which has: intro");
}

#[tokio::test]
async fn starts_at_once_share_one_session_until_it_ends() {
    let ns = Namespace::shared().await;
    let start = async || ns.labyard(["start", "--user", "alice"]).await.success().trim().to_owned();
    let (first, second, third) = tokio::join!(start(), start(), start());
    assert_eq!([&second, &third], [&first, &first]);
    ns.labyard(["end", &first, "--yes"]).await.success();
    assert_ne!(start().await, first);
}

#[tokio::test]
async fn a_failed_stage_is_explained_even_without_the_gateway() {
    let ns = Namespace::shared().await;
    ns.session("a", faulty("fail-opentofu")).await;
    let screen = ns.labyard(["status", "a", "--wait"]).await.exits(1);
    assert_has(&screen, &["OpenTofuStageFailed", "FAILED", "End of the log of opentofu", "labyard reset a"]);

    let logs = ns.labyard(["logs", "a", "--gateway", "not a URL"]).await.success();
    assert_has(&logs, &["==> opentofu: FAILED"]);
    let data = ns.labyard(["logs", "a", "--stage", "opentofu", "-o", "json"]).await.json();
    assert_eq!([&data["stages"][0]["name"], &data["stages"][0]["state"]], ["opentofu", "Failed"]);
}

#[tokio::test]
async fn status_gives_the_vms_own_state() {
    let ns = Namespace::shared().await;
    ns.session("a", faulty("missing")).await;
    let reason = |session: &Value| session["status"]["conditions"][0]["reason"] == "ImagePullFailed";
    ns.wait("LabSession", "a", reason).await;
    assert_has(
        &ns.labyard(["status", "a"]).await.success(),
        &["ImagePull", "kubectl describe virtualmachine"],
    );
    ns.labyard(["logs", "a"]).await.fails_with("has no logs");
}

#[tokio::test]
async fn a_waiter_and_a_watcher_both_learn_that_the_session_was_deleted() {
    let ns = Namespace::shared().await;
    ns.session("a", faulty("hang-docker")).await;
    let mut waiter =
        ns.labyard(["status", "a", "--wait"]).into_inner().stderr(Stdio::piped()).spawn().unwrap();
    let mut watcher = ns.labyard(["list", "-w"]).into_inner().stdout(Stdio::piped()).spawn().unwrap();
    let mut progress = BufReader::new(waiter.stderr.take().unwrap()).lines();
    let mut rows = BufReader::new(watcher.stdout.take().unwrap()).lines();
    read_until(&mut progress, &["docker: running"]).await;
    read_until(&mut rows, &["Provisioning"]).await;
    assert_has(&ns.labyard(["logs", "a"]).await.success(), &["==> disk: done", "==> docker: running"]);

    ns.delete("LabSession", "a").await;
    read_until(&mut progress, &["session a was deleted"]).await;
    read_until(&mut rows, &["Deleted"]).await;
    assert_eq!(waiter.wait().await.unwrap().code(), Some(1));
}

#[tokio::test]
async fn check_exits_0_2_or_1_and_a_dry_run_records_nothing() {
    let ns = Namespace::shared().await;
    let checks = [("easy", "true"), ("hard", "# simulated: not-yet"), ("broken", "# simulated: broken")];
    ns.apply(lab("three", &checks)).await;
    ns.labyard(["start", "three", "--name", "a", "--wait"]).await.success();

    ns.labyard(["check", "a", "hard"]).await.exits(1);
    assert_has(&ns.labyard(["check", "a", "2", "--dry-run"]).await.exits(2), &["expected:", "found:"]);
    assert_has(&ns.labyard(["check", "a", "broken", "--dry-run"]).await.exits(1), &["Could not check"]);
    assert_eq!(ns.get("LabSession", "a").await.unwrap()["status"]["steps"], Value::Null);

    assert_has(&ns.labyard(["check", "a"]).await.exits(0), &["Passed", "easy"]);
    assert_has(&ns.labyard(["check", "a"]).await.exits(2), &["Not yet", "hard"]);
    assert_has(&ns.labyard(["status", "a"]).await.success(), &["1/3", "at 2 of 3", "1 attempt"]);
    ns.labyard(["check", "a", "9"]).await.exits(1);
}

#[tokio::test]
async fn a_session_is_extended_stopped_resumed_reset_and_ended() {
    let ns = Namespace::shared().await;
    ns.apply(lab("intro", &[])).await;
    let change = async |args: &[&str]| ns.labyard(args).args(["-o", "json"]).await.json();
    let started = change(&["start", "intro", "--name", "a", "--persistent", "--wait"]).await;

    assert_eq!(change(&["extend", "a", "30m"]).await["spec"]["ttl"], "1h30m");
    assert_eq!(change(&["extend", "a", "5h"]).await["spec"]["ttl"], "2h");
    ns.labyard(["extend", "a", "1m"]).await.fails_with("maxTtl");
    assert_eq!(change(&["stop", "a", "--wait"]).await["status"]["phase"], "Stopped");
    assert_eq!(change(&["resume", "a", "--wait"]).await["status"]["phase"], "Ready");

    ns.labyard(["reset", "a"]).await.fails_with("--yes");
    ns.labyard(["end", "a"]).stdin("y\n").await.fails_with("--yes");
    let reset = change(&["reset", "a", "--yes", "--wait"]).await;
    assert_eq!((&reset["spec"]["resets"], &reset["status"]["phase"]), (&json!(1), &json!("Ready")));
    assert_ne!(reset["status"]["vmName"], started["status"]["vmName"]);
    assert_eq!(change(&["end", "a", "--yes", "--wait"]).await["status"]["phase"], "Ended");
    ns.labyard(["resume", "a"]).await.fails_with("has ended");
}

#[tokio::test]
async fn errors_name_their_fix() {
    let ns = Namespace::shared().await;
    ns.labyard(["status", "nobody"]).await.fails_with("labyard list");
    ns.labyard(["list", "--context", "nope"]).await.fails_with("it has: ");
    ns.cluster.labyard(["start", "-n", "nowhere"]).await.fails_with("kubectl create namespace nowhere");
    ns.labyard(["start", "--name", "a", "--wait"]).await.success();
    ns.labyard(["stop", "a"]).await.fails_with("would lose its files");

    let viewer = ns.cluster.home().join(format!("{}.kubeconfig", ns.name));
    let mut kubeconfig = ns.kubectl(["config", "view", "--raw", "-o", "json"]).await.json();
    kubeconfig["users"][0]["user"] = json!({"token": ns.token("labyard-viewer").await});
    std::fs::write(&viewer, kubeconfig.to_string()).unwrap();
    ns.labyard(["status", "a"]).env("KUBECONFIG", &viewer).await.success();
    ns.labyard(["start"]).env("KUBECONFIG", &viewer).await.fails_with("--clusterrole=labyard-instructor");
}

#[tokio::test]
async fn revoking_a_classs_links_reaches_those_who_have_left_it() {
    let ns = Namespace::shared().await;
    ns.apply(lab("intro", &[])).await;
    ns.resource("LabClass", "monday", json!({"lab": "intro", "members": [{"user": "a"}, {"user": "b"}]}))
        .await;
    ns.reason("LabClass", "monday", "Ready").await;
    ns.patch("LabClass", "monday", json!({"spec": {"members": [{"user": "a"}]}})).await;
    ns.wait("LabClass", "monday", |class| class["status"]["members"] == 1).await;
    let links = ns.labyard(["class", "links", "monday", "--revoke", "--yes", "-o", "json"]).await.json();
    assert_eq!(links["members"].as_array().unwrap().len(), 1);
    let revocations =
        |session: &Value| session["metadata"]["annotations"]["labyard.dev/links-revoked"].clone();
    assert_eq!(ns.list("LabSession").await.iter().map(revocations).collect::<Vec<_>>(), ["1", "1"]);
}
