//! Makes a provisioned guest's root disk fit to be shared.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use labyard_cloud_init::BAKE_SCRIPT;
use labyard_protocol::{Agent, Run};
use tokio::process::Command;
use tokio::time::timeout;

use crate::log::log_tail;

/// Removes the guest's identity from its disk, and powers it off.
///
/// `powered_off` ends when the guest does, with whether it shut down cleanly. That may take up to `patience`.
pub async fn clean_up(
    agent: &Agent,
    powered_off: impl Future<Output = bool>,
    patience: Duration,
) -> Result<()> {
    let run = |script: &str| Run { script: script.into(), timeout_seconds: 5 * patience.as_secs() };
    let outcome = agent.run(&run(BAKE_SCRIPT)).await?;
    ensure!(outcome.code == Some(0), "{}", log_tail(&outcome.stderr));
    // The guest is gone before it can answer, so the reply is not awaited.
    let power_off = run("systemctl poweroff --force");
    tokio::spawn({
        let agent = agent.clone();
        async move { agent.run(&power_off).await }
    });
    ensure!(timeout(patience, powered_off).await == Ok(true), "the guest did not power off");
    Ok(())
}

/// The command that merges a qcow2 file and its backing files into one compressed qcow2 file.
pub fn compress_command(qemu_img: &Path, from: &Path, to: &Path) -> Command {
    let mut command = Command::new(qemu_img);
    command.args(["convert", "-f", "qcow2", "-O", "qcow2", "-c", "-o", "compression_type=zstd"]);
    command.args([from, to]);
    command
}
