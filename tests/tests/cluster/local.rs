//! `labyard local up|down|status|env`, on clusters of their own.

use labyard_tests::{Cluster, Namespace, Node, eventually};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

async fn guest_uid(ns: &Namespace) -> Value {
    ns.list("VirtualMachineInstance")
        .await
        .first()
        .map(|vmi| vmi["metadata"]["uid"].clone())
        .unwrap_or_default()
}

#[tokio::test]
async fn up_restarts_only_what_has_died_and_down_keeps_the_data() {
    // With our own minimal KubeVirt CRDs, whichever the other tests have.
    let cluster = Cluster::builder(Node::Simulated).env("LABYARD_KUBEVIRT_CRDS", "").start().await;
    let ns = cluster.default_namespace().await;
    assert_eq!(ns.list("Lab").await.len(), 6);
    ns.session("kept", json!({})).await;
    ns.ready("kept").await;
    let (before, guest, address) = (cluster.status().await, guest_uid(&ns).await, ns.guest("kept").await.0);

    cluster.labyard(["local", "up"]).await.success();
    assert_eq!(cluster.status().await, before);
    cluster.labyard(["local", "up", "--node=sandbox"]).await.fails_with("labyard local down");

    let untouched = cluster.pid("kube-apiserver").await;
    for process in ["node", "operator"] {
        cluster.kill(process).await;
    }
    assert!(cluster.labyard(["local", "status"]).await.exits(1).contains("not running"));
    cluster.up().await.success();
    assert_eq!(cluster.pid("kube-apiserver").await, untouched);
    let agent = ns.agent("kept").await;
    eventually("the adopted guest", async || agent.is_ready().await.ok().filter(|ready| *ready)).await;
    assert_eq!(guest_uid(&ns).await, guest);

    cluster.labyard(["local", "down"]).await.success();
    assert_eq!(cluster.processes(), [""; 0]);
    cluster.up().await.success();
    assert_eq!(cluster.status().await["gateway"], before["gateway"]);
    let ns = cluster.default_namespace().await;
    let is_new = |uid: &Value| uid.is_string() && *uid != guest;
    eventually("a new guest", async || Some(guest_uid(&ns).await).filter(is_new)).await;
    eventually("it to be ready", async || agent.is_ready().await.ok().filter(|ready| *ready)).await;
    assert_eq!(ns.guest("kept").await.0, address);
}

#[tokio::test]
async fn down_leaves_nothing_after_an_interrupted_up() {
    let cluster = Cluster::builder(Node::Simulated).build();
    let mut up = cluster.up_command().into_inner().stderr(std::process::Stdio::null()).spawn().unwrap();
    eventually("the API server", async || cluster.pid("kube-apiserver").await).await;
    kill(Pid::from_raw(up.id().unwrap() as i32), Signal::SIGKILL).unwrap();
    up.wait().await.unwrap();
    assert_ne!(cluster.processes(), [""; 0]);

    std::fs::write(cluster.home().join("notes.txt"), "not ours").unwrap();
    cluster.labyard(["local", "down", "--purge"]).await.success();
    assert_eq!(cluster.processes(), [""; 0]);
    let left: Vec<_> = std::fs::read_dir(cluster.home()).unwrap().map(|e| e.unwrap().file_name()).collect();
    assert!(left.contains(&"notes.txt".into()) && !left.contains(&"etcd".into()), "{left:?}");
}

#[tokio::test]
async fn a_bad_configuration_is_refused_before_anything_starts() {
    let cluster = Cluster::builder(Node::Simulated).config("startDedline: 1m").build();
    cluster.up().await.fails_with("startDedline");
    assert_eq!(cluster.status().await["processes"], json!([]));
    cluster.labyard(["local", "env"]).await.fails_with("labyard local up");
    cluster.labyard(["local", "down"]).await.success();
}

#[tokio::test]
async fn env_is_all_that_kubectl_and_labyard_need() {
    let cluster = Cluster::shared().await;
    let script = r#"exports=$(labyard local env); PATH=/nowhere; unset KUBECONFIG; eval "$exports"
        kubectl get labs -o name; labyard --version; echo "$LABYARD_GATEWAY""#;
    let output = cluster.command("sh").args(["-ec", script]).await.success();
    assert!(output.contains("iac-plan") && output.contains(&cluster.gateway().await), "{output}");
}

#[tokio::test]
async fn a_sandbox_keeps_its_work_across_a_node_crash_and_a_poweroff() {
    let cluster = Cluster::builder(Node::Sandbox).start().await;
    let ns = cluster.namespace().await;
    ns.session("box", json!({"machine": {"disk": {"type": "Persistent"}}})).await;
    let inventory = ns.ready("box").await["status"]["inventory"].take();
    assert!(inventory["docker"].is_null() && inventory["openTofu"].is_string(), "{inventory}");
    let agent = ns.agent("box").await;
    let run = async |script: &str| {
        let run = labyard_protocol::Run { script: format!("set -ex\n{script}"), timeout_seconds: 60 };
        let outcome = eventually("the agent", async || agent.run(&run).await.ok()).await;
        assert_eq!(outcome.code, Some(0), "{outcome:?}");
    };
    run(r#"[[ $(id -u) == 0 && ! $(command -v docker) && ! -w /usr/lib && $(grep -c : /proc/net/dev) == 1 ]]
        [[ ! -w /proc/sys/kernel/hostname ]]
        unshare --mount mount --bind /tmp /mnt
        mkdir sub
        echo 'terraform {
          required_providers { local = { source = "registry.terraform.io/hashicorp/local" } }
        }' >sub/main.tf
        tofu -chdir=sub init
        touch /tmp/until-reboot"#)
    .await;

    cluster.restart("node").await;
    run("[[ -e /tmp/until-reboot ]]").await;

    let guest = guest_uid(&ns).await;
    run("setsid sh -c 'sleep 1; poweroff' &>/dev/null &").await;
    eventually("a new guest", async || {
        (![Value::Null, guest.clone()].contains(&guest_uid(&ns).await)).then_some(())
    })
    .await;
    eventually("it to be ready", async || agent.is_ready().await.ok().filter(|ready| *ready)).await;
    run("[[ -e sub/main.tf && ! -e /tmp/until-reboot ]]").await;

    let sandboxes = || cluster.processes().iter().filter(|line| line.contains("bwrap")).count();
    ns.session("orphan", json!({})).await;
    ns.ready("orphan").await;
    let both = sandboxes();
    ns.delete("LabSession", "box").await;
    let volumes = || std::fs::read_dir(cluster.home().join("volumes")).unwrap().count();
    eventually("its disk to go", async || (volumes() == 0 && sandboxes() < both).then_some(())).await;

    cluster.kill("node").await;
    assert_ne!(sandboxes(), 0);
    cluster.labyard(["local", "down"]).await.success();
    assert_eq!(cluster.processes(), [""; 0]);
}
