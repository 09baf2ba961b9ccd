//! Each way of not being ready has its own reason, a message that says what to do, and an Event.

use futures::FutureExt;
use futures::future::join_all;
use labyard_tests::{Cluster, Namespace, Node, concurrently, condition, eventually, faulty, text};
use serde_json::{Value, json};

use crate::slots;

async fn assert_named(ns: &Namespace, name: &str, reason: &str, advice: &str) -> Value {
    let session = ns.reason("LabSession", name, reason).await;
    let ready = condition(&session, "Ready");
    assert!(ready["status"] == "False" && text(ready, "/message").contains(advice), "{ready}");
    assert_eq!(ns.event(name, reason).await["type"], "Warning");
    session
}

#[tokio::test]
async fn a_vm_that_cannot_start_names_its_cause_at_once() {
    let ns = Namespace::shared().await;
    let cases = [
        ("image", faulty("missing"), "ImagePullFailed", "machine.image"),
        ("refused", faulty("refused"), "VMIRefused", "KubeVirt configuration"),
        ("no-disk", faulty("no-disk"), "LaunchFailed", "is a containerDisk"),
        ("crash", faulty("crash-loop"), "CrashLoop", "virt-launcher"),
        ("node", json!({"machine": {"nodeSelector": {"gpu": "yes"}}}), "Unschedulable", "Add or free a node"),
        ("lab", json!({"lab": "nowhere"}), "LabNotFound", "Apply it"),
        ("pin", json!({"machine": {"openTofu": {"version": "1.2.3"}}}), "InvalidSpec", "sha256"),
        ("leak", faulty("no-isolation"), "PolicyNotEnforced", "allowUnenforcedPolicies"),
    ];
    join_all(cases.into_iter().map(async |(name, spec, reason, advice)| {
        ns.session(name, spec).await;
        assert_named(&ns, name, reason, advice).await;
    }))
    .await;
    assert_eq!(condition(&ns.get("LabSession", "leak").await.unwrap(), "Isolated")["status"], "False");
}

#[tokio::test]
async fn a_guest_that_stops_booting_is_explained_by_its_console_which_stays_out_of_events() {
    let ns = Namespace::shared().await;
    let cases =
        [("emergency", "EmergencyMode", "dev-vda15"), ("panic", "KernelPanic", "Unable to mount root")];
    join_all(cases.map(async |(name, reason, words)| {
        ns.session(name, faulty(name)).await;
        let session = assert_named(&ns, name, reason, "labyard logs --console").await;
        assert!(text(&session, "/status/console").contains(words), "{session:#}");
        assert!(!ns.event(name, reason).await.to_string().contains(words));
        for command in [&["status", name][..], &["logs", name, "--console"]] {
            let output = ns.labyard(command).await;
            assert!(output.success().contains(words) && output.stderr.is_empty(), "{output:?}");
            assert!(!output.stdout.contains('\x1b'), "{output:?}");
        }
    }))
    .await;

    ns.session("none", faulty("missing")).await;
    ns.reason("LabSession", "none", "ImagePullFailed").await;
    ns.labyard(["logs", "none", "--console"]).await.fails_with("has no console");
}

#[tokio::test]
async fn an_evicted_guest_is_lost_at_once_and_not_when_it_has_gone() {
    let ns = Namespace::shared().await;
    ns.session("a", faulty("slow-stop")).await;
    let before = ns.ready("a").await;
    let (vm, history) = (text(&before, "/status/vmName"), ns.history("LabSession").await);
    let evict = json!({"metadata": {"annotations": {"local.labyard.dev/evict": ""}}});
    ns.patch("VirtualMachineInstance", vm, evict).await;
    let unready = history.first("a", |session| condition(session, "Ready")["status"] == "False").await;
    assert_eq!(condition(&unready, "Ready")["reason"], "GuestLost");
    assert_eq!(ns.ready("a").await["status"]["guestsLost"], 1);
}

#[tokio::test]
async fn a_quota_is_named_and_the_session_carries_on_once_it_is_lifted() {
    join_all(["pods", "services"].map(async |counted| {
        let ns = Namespace::shared().await;
        ns.apply(json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": {"hard": {counted: "0"}}})).await;
        ns.wait("ResourceQuota", "q", |quota| quota["status"]["used"].is_object()).await;
        ns.session("a", json!({})).await;
        assert_named(&ns, "a", "QuotaExceeded", "ResourceQuota").await;
        ns.delete("ResourceQuota", "q").await;
        ns.ready("a").await;
    }))
    .await;
}

#[tokio::test]
async fn a_failed_stage_is_never_ready_shows_its_log_and_closes_the_network() {
    let ns = Namespace::shared().await;
    ns.resource("Lab", "intro", json!({"setup": "true"})).await;
    let stages = [
        ("disk", "DiskStageFailed"),
        ("docker", "DockerStageFailed"),
        ("opentofu", "OpenTofuStageFailed"),
        ("providers", "ProvidersStageFailed"),
        ("images", "ImagesStageFailed"),
        ("self-test", "SelfTestFailed"),
        ("setup", "SetupFailed"),
    ];
    join_all(stages.map(async |(stage, reason)| {
        let mut spec = faulty(&format!("fail-{stage}"));
        spec["lab"] = json!("intro");
        ns.session(stage, spec).await;
        let session = assert_named(&ns, stage, reason, &format!("The {stage} stage failed")).await;
        assert_eq!(
            (&session["status"]["phase"], &session["status"]["readyAt"]),
            (&json!("Failed"), &Value::Null)
        );
        let failed = session["status"]["stages"]
            .as_array()
            .unwrap()
            .iter()
            .find(|found| found["state"] == "Failed")
            .unwrap();
        assert!(failed["name"] == stage && !text(failed, "/log").is_empty(), "{failed}");
    }))
    .await;
    assert_eq!(ns.list("NetworkPolicy").await.len(), 1);
}

#[tokio::test]
async fn a_reset_takes_up_a_mended_machine_only_if_the_session_was_never_ready() {
    let ns = Namespace::shared().await;
    ns.resource("Lab", "intro", faulty("fail-images")).await;
    ns.session("a", json!({"lab": "intro"})).await;
    ns.reason("LabSession", "a", "ImagesStageFailed").await;
    for (resets, cpu) in [(1, 1), (2, 3)] {
        // The score shows that the operator has seen this Lab.
        let step = |id| json!({"id": format!("s{id}"), "title": "Step", "task": "Do it.", "check": "true"});
        let steps: Vec<_> = (0..resets).map(step).collect();
        ns.resource("Lab", "intro", json!({"machine": {"cpu": cpu}, "steps": steps})).await;
        ns.wait("LabSession", "a", |session| session["status"]["score"] == format!("0/{resets}")).await;
        ns.patch("LabSession", "a", json!({"spec": {"resets": resets}})).await;
        ns.wait("LabSession", "a", |session| session["status"]["observedResets"] == resets).await;
        assert_eq!(ns.ready("a").await["status"]["machine"]["cpu"], 1);
    }
}

/// These need settings of their own, or a cluster to break, and share one to save its start-up.
#[tokio::test(flavor = "multi_thread")]
async fn on_a_strict_cluster() {
    let config = "{startDeadline: 25s, retention: 2s, limits: {perUser: 1, perNamespace: 3}, network: {allowUnenforcedPolicies: true}}";
    let cluster = Cluster::builder(Node::Simulated).config(config).start().await;
    let ns = async || cluster.namespace().await;
    concurrently([
        the_deadline_fails_a_session_and_frees_its_slot(ns().await).boxed_local(),
        sessions_over_a_limit_wait_in_order(ns().await).boxed_local(),
        the_risk_of_unenforced_policies_can_be_accepted(ns().await).boxed_local(),
        a_pool_that_never_schedules_backs_off(ns().await).boxed_local(),
        slots::a_failed_session_counts_until_its_machine_goes_and_is_then_deleted(ns().await).boxed_local(),
        slots::a_deleted_sessions_machine_counts_against_its_user(ns().await).boxed_local(),
        slots::ended_and_deleted_sessions_count_until_their_machines_go(ns().await).boxed_local(),
        slots::a_session_is_stopped_and_frees_its_slot_only_once_its_instance_has_gone(ns().await)
            .boxed_local(),
    ])
    .await;
    a_storage_class_that_does_not_exist_is_named(cluster.namespace().await).await;
    an_unreadable_session_stalls_no_other(cluster.namespace().await).await;
    missing_kubevirt_is_named_and_waited_for(cluster.namespace().await).await;
}

async fn the_deadline_fails_a_session_and_frees_its_slot(ns: Namespace) {
    // The retention setting deletes these sessions soon after they fail.
    let history = ns.history("LabSession").await;
    let failed = async |name| history.first(name, |session| session["status"]["phase"] == "Failed").await;
    let cases = [
        ("missing", "ImagePullFailed"),
        ("never-boots", "StartDeadlineExceeded"),
        ("hang-images", "StartDeadlineExceeded"),
    ];
    for (fault, _) in cases {
        ns.session(fault, faulty(fault)).await;
        ns.wait("LabSession", fault, |session| session["status"]["vmName"].is_string()).await;
    }
    ns.session("next", json!({})).await;
    ns.reason("LabSession", "next", "WaitingForSlot").await;
    for (fault, reason) in cases {
        let session = failed(fault).await;
        let ready = condition(&session, "Ready");
        assert!(
            ready["reason"] == reason && text(ready, "/message").contains("Not ready after 25s"),
            "{ready}"
        );
        assert_eq!(ns.event(fault, reason).await["type"], "Warning");
        ns.gone("VirtualMachine", text(&session, "/status/vmName")).await;
    }
    let hung = failed("hang-images").await;
    assert!(hung["status"]["stages"][4]["log"].is_string(), "{hung:#}");
    ns.ready("next").await;
}

async fn sessions_over_a_limit_wait_in_order(ns: Namespace) {
    for (name, user) in
        [("z", "alice"), ("y", "alice"), ("x", "bob"), ("w", "carol"), ("v", "dave"), ("u", "erin")]
    {
        ns.session(name, json!({"user": user})).await;
    }
    for name in ["z", "x", "w"] {
        ns.ready(name).await;
    }
    for (name, limit) in [("y", "perUser is 1"), ("v", "perNamespace is 3"), ("u", "perNamespace is 3")] {
        let session = ns.reason("LabSession", name, "WaitingForSlot").await;
        assert!(
            session["status"]["phase"] == "Pending"
                && text(condition(&session, "Ready"), "/message").contains(limit)
        );
    }
    for (ended, next) in [("x", "v"), ("z", "y")] {
        ns.patch("LabSession", ended, json!({"spec": {"state": "Ended"}})).await;
        ns.ready(next).await;
        assert_eq!(ns.get("LabSession", "u").await.unwrap()["status"]["phase"], "Pending");
    }
    // The retention setting.
    ns.gone("LabSession", "x").await;
}

async fn the_risk_of_unenforced_policies_can_be_accepted(ns: Namespace) {
    ns.session("a", faulty("no-isolation")).await;
    assert_eq!(condition(&ns.ready("a").await, "Isolated")["status"], "False");
}

async fn a_pool_that_never_schedules_backs_off(ns: Namespace) {
    ns.resource("LabPool", "p", json!({"size": 2, "machine": {"nodeSelector": {"gpu": "yes"}}})).await;
    let is_backing_off = |pool: &Value| {
        condition(pool, "Ready")["message"].as_str().is_some_and(|said| said.contains("Backing off"))
    };
    assert_eq!(condition(&ns.wait("LabPool", "p", is_backing_off).await, "Ready")["reason"], "Unschedulable");
    ns.delete("LabPool", "p").await;
}

async fn a_storage_class_that_does_not_exist_is_named(ns: Namespace) {
    let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "fast"}, "provisioner": "none"});
    ns.kubectl(["create", "--filename", "-"]).stdin(class.to_string()).await.success();
    let on = |class| json!({"machine": {"disk": {"type": "Persistent", "storageClass": class}}});
    for (name, spec, words) in
        [("misspelt", on(Some("fsat")), "storage class fsat"), ("default", on(None), "default storage class")]
    {
        ns.session(name, spec).await;
        assert_named(&ns, name, "DiskUnavailable", words).await;
    }
    ns.session("right", on(Some("fast"))).await;
    ns.ready("right").await;
}

async fn an_unreadable_session_stalls_no_other(ns: Namespace) {
    // As if it had been stored under a laxer schema.
    let rules =
        "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/ttl/x-kubernetes-validations";
    let patch = json!([{"op": "remove", "path": rules}]).to_string();
    ns.kubectl(["patch", "crd", "labsessions.labyard.dev", "--type=json", "-p", &patch]).await.success();
    let bad = json!({"apiVersion": "labyard.dev/v1", "kind": "LabSession", "metadata": {"name": "bad"}, "spec": {"ttl": "soon"}});
    eventually("the laxer schema", async || ns.try_apply(&bad).await.ok()).await;
    ns.session("good", json!({})).await;
    ns.ready("good").await;
    assert!(
        text(condition(&ns.reason("LabSession", "bad", "InvalidSpec").await, "Ready"), "/message")
            .contains("soon")
    );
}

async fn missing_kubevirt_is_named_and_waited_for(ns: Namespace) {
    ns.session("used", json!({})).await;
    ns.ready("used").await;
    ns.kubectl(["delete", "crd", "virtualmachines.kubevirt.io"]).await.success();
    ns.session("a", json!({})).await;
    assert_eq!(
        assert_named(&ns, "a", "KubeVirtMissing", "Install KubeVirt").await["status"]["phase"],
        "Pending"
    );
    let used = ns.reason("LabSession", "used", "KubeVirtMissing").await;
    assert_eq!(used["status"]["phase"], "Starting", "a machine in use keeps its slot");
    ns.cluster.up().await.success();
    ns.ready("a").await;
    ns.ready("used").await;
}
