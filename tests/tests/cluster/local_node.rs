//! The node as KubeVirt's stand-in, on VirtualMachines that the operator has no part in.

use std::net::SocketAddr;

use labyard_api::names::{CANARY_PORT, CONTROL_PORT};
use labyard_protocol::{Agent, Dial};
use labyard_tests::{Cluster, Namespace, condition, eventually, text};
use serde_json::{Value, json};

const VM: &str = "VirtualMachine";
const VMI: &str = "VirtualMachineInstance";

fn vm(name: &str, change: impl FnOnce(&mut Value)) -> Value {
    let mut spec = json!({
        "domain": {"memory": {"guest": "2048Mi"}, "devices": {
            "interfaces": [{"name": "default", "masquerade": {}, "ports": [{"port": 8080}]}],
        }},
        "networks": [{"name": "default", "pod": {}}],
        "volumes": [
            {"name": "root", "containerDisk": {"image": "any"}},
            {"name": "init", "cloudInitNoCloud": {"secretRef": {"name": "init"}}},
        ],
    });
    change(&mut spec);
    json!({
        "apiVersion": "kubevirt.io/v1", "kind": VM, "metadata": {"name": name},
        "spec": {"runStrategy": "Always", "template": {"metadata": {"labels": {"app": name}}, "spec": spec}},
    })
}

async fn secret(ns: &Namespace) {
    ns.apply("{apiVersion: v1, kind: Secret, metadata: {name: init}, stringData: {userdata: x, token: t}}")
        .await;
}

/// Waits for a printable status together with a condition's reason.
async fn shows(ns: &Namespace, name: &str, printable: &str, reason: &str) -> Value {
    let has_reason = |status: &Value| {
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        conditions.any(|condition| condition["reason"].as_str().unwrap_or_default() == reason)
    };
    ns.wait(VM, name, |vm| vm["status"]["printableStatus"] == printable && has_reason(&vm["status"])).await
}

#[tokio::test]
async fn a_vm_is_defaulted_or_refused_as_it_is_written() {
    let ns = Namespace::shared().await;
    let stored = ns.apply(vm("a", |_| ())).await;
    let domain = &stored["spec"]["template"]["spec"]["domain"];
    assert_eq!(domain["memory"]["guest"], "2Gi");
    assert!(domain["firmware"]["uuid"].is_string() && domain["machine"]["type"].is_string(), "{domain}");
    let again = ns.apply(vm("a", |_| ())).await;
    assert_eq!((&again["spec"], &again["metadata"]["generation"]), (&stored["spec"], &json!(1)));

    for (mistake, complaint) in [
        (vm("b", |spec| spec["hostname"] = json!("a.b")), "hostname"),
        (vm("b", |spec| spec["domain"]["cpu"] = json!({"core": 2})), "core"),
    ] {
        let error = ns.try_apply(mistake).await.unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
    }
}

#[tokio::test]
async fn each_failure_has_kubevirts_status_and_reason() {
    let ns = Namespace::shared().await;
    secret(&ns).await;
    let (image, claim) = ("/volumes/0/containerDisk/image", json!({"claimName": "absent"}));
    let cases = [
        ("no-memory", "/domain/memory", json!({}), "Stopped", "FailedCreate"),
        ("too-big", "/domain/memory/guest", json!("1Ti"), "ErrorUnschedulable", "Unschedulable"),
        ("no-image", image, json!(""), "Starting", "FailedCreate"),
        ("missing", image, json!("simulated/missing"), "ImagePullBackOff", "ImagePullBackOff"),
        ("crashes", image, json!("simulated/crash-loop"), "CrashLoopBackOff", "VMINotExists"),
        (
            "no-claim",
            "/volumes/1",
            json!({"name": "d", "persistentVolumeClaim": claim}),
            "ErrorPvcNotFound",
            "FailedPvcNotFound",
        ),
        (
            "no-secret",
            "/volumes/1/cloudInitNoCloud/secretRef/name",
            json!("absent"),
            "Starting",
            "GuestNotRunning",
        ),
    ];
    for (name, pointer, value, ..) in &cases {
        ns.apply(vm(name, |spec| *spec.pointer_mut(pointer).unwrap() = value.clone())).await;
    }
    for (name, _, _, printable, reason) in cases {
        shows(&ns, name, printable, reason).await;
    }

    ns.patch(VM, "too-big", json!({"spec": {"runStrategy": "Halted"}})).await;
    let stale = shows(&ns, "too-big", "Stopped", "Unschedulable").await;
    assert!(stale["status"]["created"].is_null());
    for name in ["missing", "crashes", "no-secret", "no-claim", "no-image", "no-memory"] {
        ns.delete(VM, name).await;
        ns.gone(VM, name).await;
    }
}

#[tokio::test]
async fn a_quota_holds_a_guest_back_until_another_makes_room() {
    let ns = Namespace::shared().await;
    secret(&ns).await;
    ns.apply(
        "{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {requests.memory: 4Gi}}}",
    )
    .await;
    ns.wait("ResourceQuota", "q", |quota| quota["status"]["used"].is_object()).await;
    ns.apply(vm("first", |_| ())).await;
    shows(&ns, "first", "Running", "").await;
    ns.apply(vm("second", |_| ())).await;
    let refused = shows(&ns, "second", "Starting", "FailedCreate").await;
    assert!(refused["status"].to_string().contains("exceeded quota"), "{refused:#}");
    ns.delete(VM, "first").await;
    shows(&ns, "second", "Running", "").await;
}

#[tokio::test]
async fn a_guest_restarts_when_its_vmi_goes_and_never_for_an_edit() {
    let ns = Namespace::shared().await;
    secret(&ns).await;
    ns.apply(vm("a", |_| ())).await;
    shows(&ns, "a", "Running", "").await;
    let first = ns.get(VMI, "a").await.unwrap()["metadata"]["uid"].take();
    let needs_restart = |vm: &Value| vm["status"].to_string().contains("RestartRequired");

    ns.apply(vm("a", |spec| spec["hostname"] = json!("edited"))).await;
    let edited = ns.wait(VM, "a", needs_restart).await;
    assert_eq!(
        (&edited["status"]["observedGeneration"], &edited["status"]["desiredGeneration"]),
        (&json!(1), &json!(2))
    );
    assert_eq!(ns.get(VMI, "a").await.unwrap()["metadata"]["uid"], first);

    ns.delete(VMI, "a").await;
    assert_eq!(ns.wait(VMI, "a", |vmi| vmi["metadata"]["uid"] != first).await["spec"]["hostname"], "edited");
    ns.wait(VM, "a", |vm| vm["status"]["ready"] == true && !needs_restart(vm)).await;

    ns.delete(VM, "a").await;
    ns.gone(VM, "a").await;
    assert_eq!(ns.get(VMI, "a").await, None);
}

#[tokio::test]
async fn a_guest_follows_its_service_and_its_policies() {
    let ns = Namespace::shared().await;
    secret(&ns).await;
    ns.apply(vm("a", |_| ())).await;
    let expose = async || {
        let service = "{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {selector: {app: a}, ports: [{port: 8080}]}}";
        let ip = ns.apply(service).await["spec"]["clusterIP"].as_str().unwrap().parse().unwrap();
        let address = SocketAddr::new(ip, 8080);
        eventually("the listener", async || Agent::new(address, "t").state().await.ok()).await;
        address
    };
    let former = Agent::new(expose().await, "t");
    ns.delete("Service", "a").await;
    eventually("the listener to close", async || former.state().await.err()).await;
    let address = expose().await;
    let agent = Agent::new(address, "t");
    assert!(Agent::new(address, "wrong").state().await.unwrap_err().to_string().contains("token"));

    let canary = Dial { address: SocketAddr::new(address.ip(), CANARY_PORT), timeout_millis: 100 };
    assert!(agent.dial(&canary).await.unwrap().reached);
    let isolate = async |direction: &str| {
        let spec = json!({"podSelector": {"matchLabels": {"app": "a"}}, "policyTypes": [direction]});
        ns.apply(json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "p"}, "spec": spec}))
            .await
    };
    isolate("Egress").await;
    eventually("egress to close", async || (!agent.dial(&canary).await.unwrap().reached).then_some(())).await;
    isolate("Ingress").await;
    eventually("ingress to close", async || agent.state().await.err()).await;
}

#[tokio::test]
async fn a_guest_hears_only_the_greetings_that_its_policy_allows() {
    for cluster in [Cluster::shared().await, Cluster::sandbox().await] {
        let ns = cluster.namespace().await;
        ns.session("a", json!({})).await;
        ns.ready("a").await;
        let (agent, gateway) = (ns.agent("a").await, cluster.gateway().await);
        let operator: SocketAddr = gateway.trim_start_matches("http://").parse().unwrap();
        let hears = async |port| {
            let dial = Dial { address: SocketAddr::new(operator.ip(), port), timeout_millis: 30_000 };
            agent.dial(&dial).await.unwrap().reached
        };
        assert!(!hears(CANARY_PORT).await && !hears(CONTROL_PORT).await);

        let spec = json!({"podSelector": {}, "policyTypes": ["Egress"], "egress": [{"ports": [{"port": CANARY_PORT}]}]});
        ns.apply(json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "p"}, "spec": spec}))
            .await;
        eventually("the canary's greeting", async || hears(CANARY_PORT).await.then_some(())).await;
        assert!(!hears(CONTROL_PORT).await);
        ns.delete("LabSession", "a").await;
    }
}

#[tokio::test]
async fn a_slow_instance_shows_that_it_is_going_after_a_stop_an_eviction_or_a_deletion() {
    let ns = Namespace::shared().await;
    secret(&ns).await;
    let cases = [("stopped", "Stopping"), ("evicted", "Running"), ("deleted", "Terminating")];
    let ended = cases.map(async |(name, printable)| {
        ns.apply(vm(name, |spec| {
            spec["volumes"][0]["containerDisk"]["image"] = json!("simulated/slow-stop")
        }))
        .await;
        shows(&ns, name, "Running", "").await;
        let first = text(&ns.get(VMI, name).await.unwrap(), "/metadata/uid").to_owned();
        let evict = json!({"metadata": {"annotations": {"local.labyard.dev/evict": ""}}});
        match name {
            "stopped" => drop(ns.patch(VM, name, json!({"spec": {"runStrategy": "Halted"}})).await),
            "evicted" => drop(ns.patch(VMI, name, evict).await),
            _ => ns.delete(VM, name).await,
        }
        assert_eq!(shows(&ns, name, printable, "PodTerminating").await["status"]["created"], true);
        let going = ns.wait(VMI, name, |vmi| condition(vmi, "Ready")["reason"] == "PodTerminating").await;
        assert_eq!((text(&going, "/metadata/uid"), text(&going, "/status/phase")), (&*first, "Running"));
        assert_eq!(going["metadata"]["deletionTimestamp"].is_null(), name == "evicted");
        match name {
            "evicted" => drop(ns.wait(VMI, name, |vmi| vmi["metadata"]["uid"] != first).await),
            _ => ns.gone(VMI, name).await,
        }
    });
    futures::future::join_all(ended).await;
}

#[tokio::test]
async fn guests_that_download_their_agent_or_drop_packets_become_ready() {
    let ns = Namespace::shared().await;
    for fault in ["downloads-agent", "drops-packets"] {
        ns.session(fault, labyard_tests::faulty(fault)).await;
    }
    for fault in ["downloads-agent", "drops-packets"] {
        assert_eq!(condition(&ns.ready(fault).await, "Isolated")["status"], "True");
    }
}
