//! `local down` and `local status`, which both go by the processes that are really there.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use crate::process::{self, Process};
use crate::{Cluster, NodeKind, Paths, control, files, node, vm};

/// All that a cluster puts in its home, which may be a folder that holds other things too.
const FOLDERS: [&str; 9] = ["etcd", "volumes", "pki", "ports", "run", "logs", "guests", "registry", "baked"];
const FILES: [&str; 5] = ["bin/kubectl", "bin/labyard", "kubeconfig", "cluster.json", "lock"];

/// Ends every process of the cluster and says whether there was any. `purge` also deletes its data.
pub async fn down(paths: &Paths, purge: bool) -> Result<bool> {
    let exists = paths.home.join("cluster.json").exists();
    let _lock = if exists { Some(files::lock(&paths.home.join("lock")).await?) } else { None };
    let was_running = !Process::all(paths).is_empty();
    let grace = Duration::from_secs(if purge { 0 } else { 5 });
    if !purge {
        // The node would start them again.
        process::stop(paths, grace, |name| name == node::PROCESS).await?;
        vm::shut_down_all(paths, Duration::from_secs(60)).await;
    }
    // The API server holds no data, and would linger for its watchers.
    process::stop(paths, grace, |name| ![control::ETCD, control::API_SERVER].contains(&name)).await?;
    process::stop(paths, Duration::ZERO, |name| name == control::API_SERVER).await?;
    process::stop(paths, grace, |_| true).await?;
    if exists {
        files::remove_dir(&paths.guests())?;
    }
    if exists && purge {
        FOLDERS.iter().try_for_each(|folder| files::remove_dir(&paths.home.join(folder)))?;
        FILES.iter().for_each(|file| drop(std::fs::remove_file(paths.home.join(file))));
        let _ = (std::fs::remove_dir(paths.bin()), std::fs::remove_dir(&paths.home));
    }
    Ok(was_running)
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// Whether every process runs.
    pub running: bool,
    pub home: PathBuf,
    pub node: Option<NodeKind>,
    pub kubeconfig: Option<PathBuf>,
    pub gateway: Option<String>,
    pub processes: Vec<ProcessStatus>,
    pub substitutes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct ProcessStatus {
    pub name: String,
    /// Null if it does not run.
    pub pid: Option<i32>,
    pub log: PathBuf,
}

pub fn status(paths: &Paths) -> Result<Status> {
    let (cluster, alive) = (Cluster::load(paths)?, Process::all(paths));
    let describe = |name: &String| ProcessStatus {
        name: name.clone(),
        pid: alive.iter().find(|process| process.name == *name).map(|process| process.pid),
        log: paths.log(name),
    };
    let processes: Vec<_> = cluster.iter().flat_map(|cluster| &cluster.processes).map(describe).collect();
    Ok(Status {
        running: !processes.is_empty() && processes.iter().all(|process| process.pid.is_some()),
        home: paths.home.clone(),
        node: cluster.as_ref().map(|cluster| cluster.node),
        kubeconfig: cluster.as_ref().map(|_| paths.kubeconfig()),
        gateway: cluster.as_ref().map(Cluster::gateway_url),
        processes,
        substitutes: cluster.map(|cluster| cluster.substitutes).unwrap_or_default(),
    })
}
