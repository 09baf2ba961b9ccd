//! Runs `build.sh`, which makes the disk, the package archive and the images' layers.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use labyard_api::PackageName;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::{Paths, files, process, progress, tools};

pub const SUBSTITUTE: &str =
    "Debian 13 built with mmdebstrap stands in for quay.io/containerdisks/debian:13.";

const SCRIPTS: [(&str, &str); 3] = [
    ("build.sh", include_str!("build.sh")),
    ("customize.sh", include_str!("customize.sh")),
    ("stand-ins.sh", include_str!("stand-ins.sh")),
];

/// Each program that the scripts run, and its package.
const PROGRAMS: [(&str, &str); 7] = [
    ("mmdebstrap", "mmdebstrap"),
    ("fakeroot", "fakeroot"),
    ("gpg", "gpg gpg-agent"),
    ("sfdisk", "fdisk"),
    ("mke2fs", "e2fsprogs"),
    ("mformat", "mtools"),
    ("syslinux", "syslinux"),
];

const BOOT_RECORD: &str = "/usr/lib/syslinux/mbr/mbr.bin";

pub fn archive() -> String {
    std::env::var("LABYARD_DEBIAN_ARCHIVE").unwrap_or_else(|_| "http://deb.debian.org/debian".into())
}

pub async fn build(paths: &Paths) -> Result<PathBuf> {
    ensure!(
        tools::ARCH == "amd64",
        "the offline disk is built only on amd64; go online, or use `--node sandbox`"
    );
    let archive = archive();
    let packages = std::env::var("LABYARD_OFFLINE_PACKAGES").unwrap_or_default();
    let packages: Vec<_> = packages.split([' ', ',']).filter(|name| !name.is_empty()).collect();
    for name in &packages {
        serde_json::from_value::<PackageName>((*name).into())
            .context("LABYARD_OFFLINE_PACKAGES is not valid")?;
    }
    let inputs: Vec<_> = SCRIPTS.iter().map(|(_, text)| *text).chain(packages.iter().copied()).collect();

    super::cached(paths, "debian", &inputs, async |folder| {
        for (program, package) in PROGRAMS {
            tools::require(program, package)?;
        }
        ensure!(
            Path::new(BOOT_RECORD).exists(),
            "{BOOT_RECORD} is missing; try `apt-get install syslinux-common`"
        );
        for (name, text) in SCRIPTS {
            files::write(&folder.join(name), text)?;
        }
        let mut command = Command::new("bash");
        command.arg("build.sh").arg(&archive).args(&packages).current_dir(folder);
        command.env("SYSLINUX_MBR", BOOT_RECORD).env("DISK_SUBSTITUTE", SUBSTITUTE);
        process::mark(paths, "install", command.as_std_mut());
        progress::step_with("Building a Debian 13 disk, once", |bar| follow(command, bar)).await.with_context(
            || format!("cannot build the disk from {archive}; LABYARD_DEBIAN_ARCHIVE names another"),
        )
    })
    .await
}

/// Runs a command, showing the latest line of its stderr.
async fn follow(mut command: Command, bar: ProgressBar) -> Result<()> {
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(child.stderr.take().context("no stderr")?).split(b'\n');
    let mut last = VecDeque::new();
    while let Some(line) = lines.next_segment().await? {
        let line = String::from_utf8_lossy(&line).into_owned();
        bar.set_message(line.trim_start_matches("I: ").chars().take(80).collect::<String>());
        last.push_back(line);
        if last.len() > 20 {
            last.pop_front();
        }
    }
    let status = child.wait().await?;
    ensure!(status.success(), "the build failed ({status}):\n{}", Vec::from(last).join("\n"));
    Ok(())
}
