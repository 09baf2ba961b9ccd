//! Real guests under QEMU. Booting takes minutes, so CI has two tests: this one of a stock image, and `baked`.
#![cfg(test)]

mod baked;
mod labs;
mod machine;
mod machines;
mod network;
mod proxy;
mod slow;

use std::time::Instant;

use labyard_tests::browser::in_browser;
use labyard_tests::{Cluster, Namespace, Node, Output, eventually};
use serde_json::json;
use tokio::net::TcpSocket;

const SESSION: &str = "learner";

#[tokio::test]
async fn a_session_becomes_a_working_machine_and_leaves_nothing_behind() {
    let cluster = step("local up", up_without_internet()).await;
    let proxy = proxy::Proxy::start(&cluster).await;
    let ns = cluster.default_namespace().await;
    ns.session(SESSION, json!({"lab": "iac-plan"})).await;
    let session = step("boot", ns.ready(SESSION)).await;
    for stage in session["status"]["stages"].as_array().unwrap() {
        eprintln!("  {stage}");
    }

    machine::the_inventory_is_honest(&session["status"]["inventory"]);
    step("proxy", proxy.carried_every_download_and_is_forgotten(&ns)).await;
    step("token", network::the_token_is_required_and_never_logged(&ns)).await;
    step("ports", network::only_the_agent_listens(&ns)).await;
    step("egress", network::egress_follows_the_policies(&ns)).await;
    step("cloud-init", machine::cloud_init_is_content_and_the_data_disk_is_in_use(&ns)).await;
    step("images", machine::every_image_runs(&ns)).await;
    step("workbench", in_browser(&ns, "real-guest.mjs").env("SESSION", SESSION).into_future())
        .await
        .success();
    step("OpenTofu", machine::open_tofu_works_without_a_network(&ns)).await;
    step("lock files", machine::lock_files_of_other_machines_work(&ns)).await;
    step("node restart", the_guest_outlives_its_node(&ns)).await;
    step("iac-plan", labs::iac_plan_is_completed(&ns)).await;
    step("other labs", labs::a_step_of_each_other_lab_passes(&ns)).await;
    step("deletion", deletion_leaves_nothing(&ns)).await;
}

async fn step<T>(name: &str, work: impl Future<Output = T>) -> T {
    let started = Instant::now();
    let outcome = work.await;
    eprintln!("{name}: ok, {} s", started.elapsed().as_secs());
    outcome
}

fn has_qemu(cluster: &Cluster) -> bool {
    cluster.processes().iter().any(|line| line.contains("qemu-system"))
}

/// Runs a script in the guest, and stops at its first failure.
async fn bash(ns: &Namespace, script: &str) -> Output {
    ns.labyard(["exec", SESSION, "--", "bash", "-euo", "pipefail", "-c", script]).await
}

async fn up_without_internet() -> Cluster {
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}/", closed.local_addr().unwrap());
    let cluster = Cluster::builder(Node::Vm).env("LABYARD_ONLINE_URLS", &url).build();
    let up = cluster.labyard(["local", "up"]).env_remove("LABYARD_OFFLINE").await;
    up.success();
    assert!(up.stderr.contains(&format!("{url} cannot be reached")), "{up:?}");
    assert!(up.stderr.contains("stands in for nginx:1.27-alpine"), "{up:?}");
    cluster
}

async fn the_guest_outlives_its_node(ns: &Namespace) {
    let read = "cat /proc/sys/kernel/random/boot_id";
    let before = bash(ns, read).await.success();
    ns.cluster.restart("node").await;
    let after =
        eventually("the guest to answer", async || Some(bash(ns, read).await).filter(|out| out.code == 0));
    assert_eq!(after.await.stdout, before);
}

async fn deletion_leaves_nothing(ns: &Namespace) {
    assert!(has_qemu(&ns.cluster));
    let session = ns.get("LabSession", SESSION).await.unwrap();
    ns.delete("LabSession", SESSION).await;
    for kind in ["VirtualMachine", "VirtualMachineInstance", "Secret", "Service", "NetworkPolicy"] {
        ns.gone(kind, session["status"]["vmName"].as_str().unwrap()).await;
    }
    assert!(!has_qemu(&ns.cluster));
}
