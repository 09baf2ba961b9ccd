//! Makes a guest's disks: an overlay on the containerDisk, cloud-init's seed, and the data disks.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tokio::process::Command;

use super::container_disk;
use crate::node::GuestSpec;
use crate::{files, tools};

pub const OVERLAY: &str = "root.qcow2";
pub const SEED: &str = "seed.raw";

pub struct DataDisk {
    pub file: PathBuf,
    pub serial: Option<String>,
    /// Whether it outlives the guest, and so needs a clean shutdown and real flushes.
    pub is_persistent: bool,
}

pub async fn make_overlay(spec: &GuestSpec, base: &Path) -> Result<()> {
    let mut command = Command::new(tools::require("qemu-img", "qemu-utils")?);
    command.args(["create", "-q", "-f", "qcow2", "-F", container_disk::format(base)?, "-b"]).arg(base);
    tools::run(command.arg(spec.dir.join(OVERLAY))).await.map(drop)
}

/// Never shrinks it.
pub async fn grow_overlay(spec: &GuestSpec, bytes: u64) -> Result<()> {
    let qemu_img = |arguments: &[&str]| {
        let mut command = Command::new(tools::require("qemu-img", "qemu-utils")?);
        command.current_dir(&spec.dir).args(arguments);
        anyhow::Ok(command)
    };
    let info: Value =
        serde_json::from_str(&tools::run(&mut qemu_img(&["info", "--output=json", OVERLAY])?).await?)?;
    if info["virtual-size"].as_u64() < Some(bytes) {
        tools::run(&mut qemu_img(&["resize", "-q", OVERLAY, &bytes.to_string()])?).await?;
    }
    Ok(())
}

/// A FAT volume with the label that cloud-init's NoCloud source looks for.
pub async fn make_seed(spec: &GuestSpec) -> Result<()> {
    let meta_data = json!({"instance-id": spec.instance_id, "local-hostname": spec.hostname}).to_string();
    let mut contents = vec![("meta-data", meta_data.as_bytes()), ("user-data", &spec.user_data)];
    contents.extend(spec.network_data.as_deref().map(|data| ("network-config", data)));

    // Made here so that only its owner can read the token.
    files::write(&spec.dir.join(SEED), vec![0; 2880 << 10])?;
    let mtool = |name| {
        let mut command = Command::new(tools::require(name, "mtools")?);
        command.current_dir(&spec.dir).args(["-i", SEED]);
        anyhow::Ok(command)
    };
    tools::run(mtool("mformat")?.args(["-f", "2880", "-v", "CIDATA", "::"])).await?;
    for (name, bytes) in contents {
        files::write(&spec.dir.join(name), bytes)?;
        tools::run(mtool("mcopy")?.args([name, "::"])).await?;
        fs::remove_file(spec.dir.join(name))?;
    }
    Ok(())
}

/// Sparse files, which keep what they hold and never shrink.
pub fn make_data(spec: &GuestSpec) -> Result<Vec<DataDisk>> {
    let mut disks = Vec::new();
    for disk in &spec.disks {
        let path = disk.dir.join("disk.raw");
        let grow = |file: File| file.set_len(file.metadata()?.len().max(disk.bytes >> 20 << 20));
        let made = File::options().create(true).append(true).open(&path).and_then(grow);
        made.with_context(|| format!("cannot make {}", path.display()))?;
        disks.push(DataDisk {
            file: path,
            serial: disk.serial.clone(),
            is_persistent: !disk.dir.starts_with(&spec.dir),
        });
    }
    Ok(disks)
}
