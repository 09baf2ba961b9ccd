//! The commands for authors and administrators, on labs of several machines.

use std::process::Stdio;

use labyard_tests::{Namespace, eventually, text};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::{Example, assert_failures, assert_nothing_is_left, sandbox, write};

const PAIR: &str = "machine: {tools: []}\nmachines: [{name: one}, {name: two}]";

async fn on(ns: &Namespace, session: &str, machine: &str, script: &str) -> String {
    ns.labyard(["exec", session, "--machine", machine, "--", "bash", "-ec", script]).await.success()
}

#[tokio::test]
async fn cases_and_cheats_reach_every_machine_and_leave_nothing_on_any() {
    let lab = Example::of(
        &format!("{PAIR}\nsteps: [{{id: far, title: Far}}, {{id: near, title: Near, machine: two}}]"),
        &[
            ("tests/lib.sh", "set -e"),
            ("steps/far/check.sh", "[[ $(on two cat /etc/count) == 42 ]] || fail 'a count of 42' other"),
            (
                "steps/far/wrong/leftovers.sh",
                "# expect: 42\nlabyard-on two sh -c 'echo 41 >/etc/count; mkdir /srv'\n\
                 while labyard-on two touch /srv; do sleep 0.1; done &",
            ),
            (
                "steps/far/right/a.sh",
                "labyard-on two test ! -e /srv\nlabyard-on two mkdir /extra\nlabyard-on two sh -c 'echo 42 >/etc/count'",
            ),
            ("steps/near/setup.sh", "[[ $HOSTNAME == two ]] && touch opened"),
            ("steps/near/check.sh", "need_file /root/closed; on one touch /etc/meddled"),
            ("steps/near/right/a.sh", "mv opened closed"),
        ],
    );
    let ns = sandbox().await;
    assert_failures(
        &lab.test(&ns, &["--cheats"], 1).await,
        &[
            ("far cheat/paste:two:/etc/count", "two:/etc/count held only this"),
            ("far cheat/omit:a:labyard-on-two-mkdir-extra", "difference to:\n  two:/extra\n"),
            ("near right/a", "changed by the check\n/etc/meddled"),
        ],
    );
    assert_nothing_is_left(&ns).await;
}

#[tokio::test]
async fn a_borrowed_session_needs_the_labs_machines_and_gets_all_of_them_back() {
    let lab = Example::of(
        &format!("{PAIR}\nfiles: [{{from: a, to: /etc/a, machine: two}}]\nsteps: [{{id: s, title: S}}]"),
        &[
            ("assets/a", "asset"),
            ("machines/two/setup.sh", "cp /etc/a /etc/b"),
            ("setup.sh", "labyard-on two cp /etc/b /etc/c"),
            ("steps/s/check.sh", "on two test -e /etc/d || fail there missing"),
            ("steps/s/right/a.sh", "labyard-on two cp /etc/c /etc/d"),
        ],
    );
    let ns = sandbox().await;
    ns.resource("Lab", "other", serde_yaml::from_str(PAIR).unwrap()).await;
    ns.session("pair", json!({"lab": "other"})).await;
    ns.session("single", json!({})).await;
    tokio::join!(ns.ready("pair"), ns.ready("single"));

    let refused = lab.test(&ns, &["--session", "single", "--yes"], 1).await;
    assert!(text(&refused, "/error").contains("needs the machines one, two"), "{refused:#}");
    lab.test(&ns, &["--session", "pair", "--yes", "--quick"], 0).await;
    assert_eq!(on(&ns, "pair", "two", "ls -d /etc/[a-d] /data/lab-test 2>/dev/null || true").await, "");
}

#[tokio::test]
async fn a_served_edit_reaches_its_own_machine() {
    let outline =
        format!("{PAIR}\nfiles: [{{from: a, to: /etc/a, machine: two}}]\nsteps: [{{id: s, title: S}}]");
    let (lab, ns) = (Example::of(&outline, &[("assets/a", "first")]), sandbox().await);
    let mut command = ns.labyard(["lab", "serve", "--print"]).args([lab.path()]).into_inner();
    let mut serve = command.stdout(Stdio::null()).stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut progress = BufReader::new(serve.stderr.take().unwrap()).lines();
    while !progress.next_line().await.unwrap().expect("it ended early").contains("Following") {}
    let name = text(&ns.list("LabSession").await[0], "/metadata/name").to_owned();

    lab.write("assets/a", "second");
    eventually("the edit", async || (on(&ns, &name, "two", "cat /etc/a").await == "second").then_some(()))
        .await;
    on(&ns, &name, "one", "[[ ! -e /etc/a ]]").await;
    kill(Pid::from_raw(serve.id().unwrap().cast_signed()), Signal::SIGINT).unwrap();
    assert_eq!(serve.wait().await.unwrap().code(), Some(130));
}

#[tokio::test]
async fn the_doctor_proves_the_private_network_and_cleans_up() {
    let ns = sandbox().await;
    let printed = ns.labyard(["doctor", "--private-network"]).await.success();
    assert!(printed.contains("UDP port 7475 carries full-size packets"), "{printed}");
    assert_nothing_is_left(&ns).await;
}

#[tokio::test]
async fn render_plan_drift_and_a_backup_cover_every_machine() {
    let lab = Example::of(&format!("{PAIR}\nsteps: [{{id: s, title: S}}]"), &[]);
    let (file, backup) = (lab.path().with_file_name("a.yaml"), lab.path().with_file_name("backup"));
    let spec = json!({"lab": "demo", "drift": {"policy": "Report"}});
    let session = json!({"apiVersion": "labyard.dev/v1", "kind": "LabSession", "metadata": {"name": "a"}, "spec": spec});
    write(&file, &session.to_string());
    let ns = sandbox().await;
    let on_files =
        |words: &[&str]| ns.labyard(words).args(["-f"]).args([lab.path()]).args(["-f"]).args([&file]);

    let rendered = on_files(&["render", "-o", "json"]).await.json();
    let count =
        |kind: &str| rendered["items"].as_array().unwrap().iter().filter(|it| it["kind"] == kind).count();
    assert_eq!(["VirtualMachine", "Service", "Secret"].map(count), [2; 3]);
    assert!(
        rendered["items"].as_array().unwrap().iter().any(|it| {
            it["kind"] == "NetworkPolicy" && it["spec"]["ingress"][0]["ports"][0]["port"] == 7475
        })
    );

    on_files(&["apply", "--yes"]).await.success();
    ns.ready("a").await;
    ns.labyard(["restart", "a", "--machine", "two", "--wait", "--yes"]).await.success();
    assert_eq!(on_files(&["plan"]).await.success(), "no changes\n");

    assert_eq!(ns.labyard(["drift"]).await.success(), "OK\n");
    let service = text(&ns.ready("a").await, "/status/machines/1/serviceName").to_owned();
    let edit = r#"{"spec": {"selector": {"app": "other"}}}"#;
    ns.kubectl(["patch", "service", &service, "--type", "merge", "-p", edit]).await.success();
    assert!(ns.labyard(["drift"]).await.exits(2).starts_with(&format!("DRIFT Service/{service}\n")));

    ns.labyard(["backup"]).args([&backup]).await.success();
    let other = sandbox().await;
    other.labyard(["restore"]).args([&backup]).await.success();
    let restored = other.ready("a").await;
    let names =
        Vec::from_iter(restored["status"]["machines"].as_array().unwrap().iter().map(|it| &it["name"]));
    assert_eq!(names, ["one", "two"]);
    assert_eq!(restored["spec"]["machineRestarts"]["two"], Value::from(1));
}
