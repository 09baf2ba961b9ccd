//! The least that a boot can take: the guests' kernel and emulator, and a static program that answers on the console.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use labyard_protocol::capability;
use labyard_tests::{Cluster, text};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

pub struct Floor {
    /// QEMU and its settings for the machine and the processor.
    emulator: Vec<String>,
    /// The offline disk's boot partition, as mtools names it.
    boot_partition: String,
    agent: PathBuf,
}

impl Floor {
    /// Copies the settings of a guest that is running on this offline cluster.
    pub async fn like_a_guest_of(cluster: &Cluster) -> Self {
        let processes = cluster.processes();
        let guest = processes.iter().find(|line| line.contains("qemu-system")).expect("no guest runs");
        let emulator = guest.split(' ').take_while(|word| *word != "-serial").map(String::from).collect();
        let node: Value =
            serde_json::from_slice(&fs::read(cluster.home().join("run/node.json")).unwrap()).unwrap();
        let boot_partition = format!("{}/disk.raw@@1M", text(&node, "/offline/debian"));
        let node = fs::read_link(format!("/proc/{}/exe", cluster.pid("node").await.unwrap())).unwrap();
        Self { emulator, boot_partition, agent: node.with_file_name("labyard-agent") }
    }

    /// From starting QEMU to the answer. The program is the agent, as the only file of the initramfs.
    pub async fn boot(&self) -> Duration {
        let folder = tempfile::tempdir().unwrap();
        let mut copy = Command::new("mcopy");
        copy.args(["-i", &self.boot_partition, "::vmlinuz", "::syslinux.cfg"]).arg(folder.path());
        assert!(copy.status().await.unwrap().success());
        fs::write(folder.path().join("initrd"), initramfs(&self.agent)).unwrap();
        let loader = fs::read_to_string(folder.path().join("syslinux.cfg")).unwrap();
        let arguments = loader.split_once("APPEND ").unwrap().1.trim();

        let mut qemu = Command::new(&self.emulator[0]);
        qemu.args(&self.emulator[1..]).args([
            "-serial",
            "stdio",
            "-no-reboot",
            "-kernel",
            "vmlinuz",
            "-initrd",
            "initrd",
        ]);
        // Without `rdinit`, the words that the kernel does not know would be passed to the program.
        qemu.args(["-append", &format!("{arguments} rdinit=/init -- --capabilities")]).current_dir(&folder);
        let began = Instant::now();
        let mut guest = qemu.stdin(Stdio::null()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let mut console = BufReader::new(guest.stdout.take().unwrap()).lines();
        while !console
            .next_line()
            .await
            .unwrap()
            .expect("the guest never answered")
            .contains(capability::ALL[0])
        {}
        began.elapsed()
    }
}

/// A cpio archive in the kernel's format, with this program as `/init`.
fn initramfs(program: &Path) -> Vec<u8> {
    let mut archive = Vec::new();
    for (name, mode, content) in
        [("init\0", 0o100_755, fs::read(program).unwrap()), ("TRAILER!!!\0", 0, Vec::new())]
    {
        let fields = [1, mode, 0, 0, 1, 0, content.len(), 0, 0, 0, 0, name.len(), 0];
        let header = format!("070701{}{name}", fields.map(|field| format!("{field:08x}")).concat());
        for part in [header.as_bytes(), &content] {
            archive.extend(part);
            archive.resize(archive.len().next_multiple_of(4), 0);
        }
    }
    archive
}
