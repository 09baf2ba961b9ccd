//! The node process: a stand-in for KubeVirt, the kubelet and the network plugin.
//!
//! `world` watches the cluster. Each VirtualMachine has a `machine` task, which gives each of its
//! VMIs a `launcher` task, which finds the guest its `placement`, `volumes` and `network` and has a
//! [`Backend`] run it. Guests outlive the process, and the next one adopts them.

mod api;
mod backend;
mod kubelet;
mod launcher;
mod machine;
mod network;
mod placement;
pub mod policy;
mod probe;
mod switch;
mod volumes;
mod world;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use kube::api::DynamicObject;
use kube::{Api, Client, ResourceExt};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::task::JoinSet;

pub use backend::{Backend, Capacity, Connection, Disk, Exit, Guest, GuestSpec, Prepared};
pub(crate) use backend::{CONSOLE, NoDisk};
pub(crate) use network::accept;
pub use policy::{Destination, Egress};
pub use switch::Udp;

use crate::{Cluster, control, files, kubevirt, process};

pub(crate) const PROCESS: &str = "node";

struct Node<B> {
    cluster: Cluster,
    backend: B,
    client: Client,
    world: world::World,
    scheduler: placement::Scheduler,
    claims_in_use: volumes::ClaimsInUse,
    switch: switch::Switch,
    /// The operator's pod, as NetworkPolicies see it.
    operator: policy::Pod,
}

pub(crate) async fn run<B: Backend>(cluster: Cluster) -> Result<()> {
    // Each guest has a listener of its own.
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;

    let settings = serde_json::from_slice(&std::fs::read(cluster.paths.node_settings())?)?;
    let backend = B::open(&cluster, settings).await?;
    let client = control::client(&cluster.paths).await?;
    let (world, mut changed) = world::World::watch(&client).await;
    let node = Arc::new(Node {
        scheduler: placement::Scheduler::new(backend.capacity(), B::OVERCOMMITS),
        claims_in_use: Default::default(),
        switch: Default::default(),
        operator: control::operator_pod()?,
        cluster,
        backend,
        client,
        world,
    });
    sweep(&node).await?;
    kubelet::serve(node.clone()).await?;
    let ready = tokio::net::TcpListener::bind(node.cluster.address(PROCESS)?).await?;
    tracing::info!(kind = %node.cluster.node, "the node is up");

    let (mut tasks, mut running) = (JoinSet::new(), HashSet::new());
    let mut reclaim = std::pin::pin!(async {
        // Adopted guests take their claims back first.
        tokio::time::sleep(Duration::from_secs(if node.world.instances.all().is_empty() { 0 } else { 5 }))
            .await;
        volumes::reclaim(&node).await
    });
    loop {
        tokio::select! {
            Some(vm) = changed.recv() => {
                let (node, uid) = (node.clone(), vm.uid());
                if running.insert(uid.clone()) {
                    tasks.spawn(async move {
                        machine::run(node, vm).await;
                        uid
                    });
                }
            }
            Some(uid) = tasks.join_next() => drop(running.remove(&uid?)),
            _ = ready.accept() => {}
            never = &mut reclaim => match never {},
        }
    }
}

/// Removes what belongs to VMs that went while no node was running.
async fn sweep<B: Backend>(node: &Node<B>) -> Result<()> {
    let mut wanted = HashSet::new();
    for vmi in node.world.instances.all() {
        let namespace = world::namespace(&*vmi);
        if node.world.vms.get(&namespace, &vmi.name_any()).is_some() {
            wanted.extend(vmi.uid());
        } else {
            let vmis = Api::<DynamicObject>::namespaced_with(
                node.client.clone(),
                &namespace,
                &kubevirt::instances(),
            );
            api::remove_finalizers(&vmis, &*vmi, &[kubevirt::VM_FINALIZER, kubevirt::VMI_FINALIZER]).await?;
        }
    }
    let paths = &node.cluster.paths;
    let orphan = |name: &str| name.strip_prefix(process::GUEST).is_some_and(|uid| !wanted.contains(uid));
    process::stop(paths, Duration::ZERO, orphan).await?;
    (std::fs::read_dir(paths.guests()).into_iter().flatten().flatten())
        .filter(|folder| !wanted.contains(&*folder.file_name().to_string_lossy()))
        .try_for_each(|folder| files::remove_dir(&folder.path()))
}
