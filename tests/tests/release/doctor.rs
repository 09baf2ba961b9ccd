//! `labyard doctor` against a real API server. Its judgements of KubeVirt and nodes have unit tests.

use std::process::Stdio;

use labyard_tests::{Namespace, Output, eventually, text};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::items;

/// The checks with this outcome, each as its name and all that it says.
fn with_outcome(output: &Output, outcome: &str) -> Vec<(String, String)> {
    let report: Value = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    assert_eq!(report["healthy"], output.code == 0);
    let checks = items(&report["checks"]).filter(|check| check["result"] == outcome);
    checks
        .map(|check| (text(check, "/name").into(), format!("{} {}", check["message"], check["fix"])))
        .collect()
}

fn names(checks: &[(String, String)]) -> Vec<&str> {
    checks.iter().map(|(name, _)| name.as_str()).collect()
}

#[tokio::test]
async fn a_full_quota_and_a_class_on_docker_hub_are_found() {
    let ns = Namespace::shared().await;
    ns.session("a", json!({})).await;
    ns.ready("a").await;
    let healthy = ns.labyard(["doctor"]).await.success();
    assert!(!healthy.contains("WARNING"), "{healthy}");

    ns.kubectl(["create", "quota", "small", "--hard=requests.memory=1Gi"]).await.success();
    let class = json!({"lab": "intro", "members": [{"user": "a"}], "startsAt": "2100-01-01T00:00:00Z"});
    ns.resource("LabClass", "monday", class).await;
    let output = ns.labyard(["doctor", "--smoke", "-o", "json"]).await;
    let (failed, warned) = (with_outcome(&output, "Failed"), with_outcome(&output, "Warning"));
    assert_eq!((names(&failed), names(&warned)), (vec!["quota"], vec!["docker-hub"]));
    assert!(failed[0].1.contains("edit resourcequota small") && warned[0].1.contains("monday (4 pulls)"));
    assert!(names(&with_outcome(&output, "Skipped")).contains(&"smoke-start"));
}

#[tokio::test]
async fn a_viewer_is_told_what_to_ask_for_and_what_could_not_be_seen() {
    let ns = Namespace::shared().await;
    let mut kubeconfig =
        crate::documents(&std::fs::read_to_string(ns.cluster.kubeconfig()).unwrap()).remove(0);
    kubeconfig["users"][0]["user"]["token"] = json!(ns.token("labyard-viewer").await);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, kubeconfig.to_string()).unwrap();
    let doctor = ns.labyard(["doctor", "-o", "json"]).env("LABYARD_GATEWAY", ns.cluster.gateway().await);
    let output = doctor.env("KUBECONFIG", file.path()).await;
    let failed = with_outcome(&output, "Failed");
    assert_eq!(names(&failed), ["your-permissions"]);
    assert!(failed[0].1.contains("create labsessions/exec") && failed[0].1.contains("create rolebinding"));
    assert!(names(&with_outcome(&output, "Skipped")).contains(&"operator"));
}

#[tokio::test]
async fn a_smoke_test_fails_on_a_guest_that_runs_nothing_and_cleans_up() {
    let ns = Namespace::shared().await;
    ns.session("a", json!({})).await;
    ns.ready("a").await;
    let output = ns.labyard(["doctor", "--smoke", "-o", "json"]).await;
    assert!(names(&with_outcome(&output, "Failed")).contains(&"smoke-opentofu"), "{output:?}");
    assert_eq!(ns.list("LabSession").await.len(), 1);
}

#[tokio::test]
async fn ctrl_c_ends_a_smoke_test_with_130_and_cleans_up() {
    let ns = Namespace::shared().await;
    // No guest starts without its policy, so the smoke test waits.
    let hard = "--hard=count/networkpolicies.networking.k8s.io=0";
    ns.kubectl(["create", "quota", "none", hard]).await.success();
    let mut doctor = ns.labyard(["doctor", "--smoke"]).into_inner().stdout(Stdio::null()).spawn().unwrap();
    eventually("its session", async || ns.list("LabSession").await.pop()).await;
    kill(Pid::from_raw(doctor.id().unwrap().cast_signed()), Signal::SIGINT).unwrap();
    assert_eq!(doctor.wait().await.unwrap().code(), Some(130));
    assert!(ns.list("LabSession").await.is_empty());
}

#[tokio::test]
async fn the_doctor_and_the_api_server_agree_on_whether_a_machine_is_admitted() {
    let quota = |hard| ("ResourceQuota", "quota", json!({"hard": hard}));
    let range = |kind, field: &str, memory| {
        ("LimitRange", "limit-range", json!({"limits": [{"type": kind, field: {"memory": memory}}]}))
    };
    for ((kind, check, spec), is_admitted) in [
        (quota(json!({"requests.memory": "2470M"})), false),
        (quota(json!({"limits.memory": "4970M"})), false),
        (quota(json!({"requests.memory": "2480M", "limits.memory": "4980M"})), true),
        (range("Container", "default", "512Mi"), false),
        (range("Container", "default", "3Gi"), true),
        (range("Container", "min", "4Mi"), false),
        (range("Pod", "max", "2Gi"), false),
        (range("Pod", "max", "3Gi"), true),
    ] {
        let ns = Namespace::shared().await;
        // The local node makes a pod only in a namespace that has a quota.
        ns.kubectl(["create", "quota", "pods", "--hard=pods=9"]).await.success();
        ns.apply(json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "it"}, "spec": spec})).await;
        let is_counted = |quota: &Value| quota["status"]["used"].is_object();
        let counted = async || ns.list("ResourceQuota").await.iter().all(is_counted).then_some(());
        eventually("the quotas to be counted", counted).await;
        let failed = with_outcome(&ns.labyard(["doctor", "-o", "json"]).await, "Failed");
        assert_eq!(names(&failed), if is_admitted { vec![] } else { vec![check] }, "{spec}");

        ns.session("a", json!({})).await;
        let is_refused = |it: &Value| {
            ["QuotaExceeded", "PodRefused"].iter().any(|why| it["status"].to_string().contains(why))
        };
        let settled =
            ns.wait("LabSession", "a", |it| is_refused(it) || it["status"]["phase"] == "Ready").await;
        assert_eq!(!is_refused(&settled), is_admitted, "{spec}: {settled:#}");
    }
}
