//! Runs `kubernetes.sh`, which makes the programs and images of the tool `kubernetes`.
//!
//! Few machines have that tool, so they are made when a guest first asks for one, and their checksums cannot be in its
//! settings. It takes them from the list `substitutes` instead.

use std::path::PathBuf;

use anyhow::Result;
use tokio::process::Command;

use super::debian;
use crate::{Paths, files, process, progress, tools};

const KUBERNETES: &str = "1.34.3";
/// The newest that conda-forge has.
const COREDNS: &str = "1.8.4";
const HELM: &str = "3.19.0";
const SCRIPT: &str = include_str!("kubernetes.sh");

pub async fn build(paths: Paths) -> Result<PathBuf> {
    let paths = &paths;
    super::cached(paths, "kubernetes", &[SCRIPT, KUBERNETES, COREDNS, HELM], async |folder| {
        tools::require("mmdebstrap", "mmdebstrap")?;
        let packages = [
            format!("kubernetes-server={KUBERNETES}"),
            format!("kubernetes-client={KUBERNETES}"),
            format!("coredns={COREDNS}"),
            format!("kubernetes-helm={HELM}"),
        ];
        let prefix = tools::conda(paths, &packages.each_ref().map(String::as_str)).await?;
        files::write(&folder.join("kubernetes.sh"), SCRIPT)?;
        let mut command = Command::new("bash");
        command.arg("kubernetes.sh").arg(debian::archive()).arg(prefix).args([KUBERNETES, COREDNS, HELM]);
        process::mark(paths, "install", command.current_dir(folder).as_std_mut());
        progress::step("Packing Kubernetes, once", tools::run(&mut command)).await.map(drop)
    })
    .await
}
