//! Chooses an accelerator and writes QEMU's command line. File names are relative to the guest's folder.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::disks::{DataDisk, OVERLAY, SEED};
use super::firewall::{GATEWAY, RESOLVER};
use crate::node::CONSOLE;
use crate::packet::{GUEST, MTU, guest_mac};
use crate::tools;

/// The sockets on which QEMU offers the guest's network card, its user-mode network and its monitor.
pub const CARD: &str = "card.sock";
pub const UPLINK: &str = "uplink.sock";
pub const MONITOR: &str = "monitor.sock";
/// QEMU removes this file when it ends in good order.
pub const PID_FILE: &str = "qemu.pid";

const IS_ARM: bool = cfg!(target_arch = "aarch64");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Accelerator {
    Kvm,
    Tcg,
}

impl Accelerator {
    pub fn detect() -> Result<Self> {
        let wanted = std::env::var("LABYARD_ACCEL").unwrap_or_default();
        let cpu = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        // Arm has no such flag, and no /dev/kvm unless it works.
        let capable = IS_ARM || has_virtualisation(&cpu);
        Self::choose(&wanted, capable, || {
            std::fs::File::options().read(true).write(true).open("/dev/kvm").is_ok()
        })
    }

    /// Some machines offer a /dev/kvm that cannot run a guest, so it is opened only if the processor is `capable`.
    fn choose(wanted: &str, capable: bool, opens: impl Fn() -> bool) -> Result<Self> {
        match wanted {
            "tcg" => Ok(Self::Tcg),
            "" | "kvm" if capable && opens() => Ok(Self::Kvm),
            "" => Ok(Self::Tcg),
            "kvm" => {
                bail!("LABYARD_ACCEL is kvm, which needs the CPU flag vmx or svm and access to /dev/kvm")
            }
            other => bail!("LABYARD_ACCEL is {other:?}; set it to kvm or tcg, or unset it"),
        }
    }
}

fn has_virtualisation(cpuinfo: &str) -> bool {
    let flags = cpuinfo.lines().filter(|line| line.starts_with("flags"));
    flags.flat_map(str::split_whitespace).any(|flag| matches!(flag, "vmx" | "svm"))
}

pub fn program() -> Result<PathBuf> {
    if IS_ARM {
        tools::require("qemu-system-aarch64", "qemu-system-arm qemu-efi-aarch64")
    } else {
        tools::require("qemu-system-x86_64", "qemu-system-x86")
    }
}

pub struct Hardware<'a> {
    pub accelerator: Accelerator,
    pub cpus: u32,
    pub memory_bytes: u64,
    pub disks: &'a [DataDisk],
    /// Where on loopback each of the guest's ports is.
    pub forwards: &'a BTreeMap<u16, SocketAddr>,
}

impl Hardware<'_> {
    pub fn arguments(&self) -> Vec<String> {
        let mut arguments = vec!["-nodefaults".to_owned()];
        let mut add = |option: &str, value: &str| arguments.extend([option.to_owned(), value.to_owned()]);
        if IS_ARM {
            add("-machine", "virt,gic-version=max");
            add("-bios", "/usr/share/qemu-efi-aarch64/QEMU_EFI.fd");
        } else {
            add("-machine", "q35,sata=off,smbus=off");
            // Boot loaders that are set up for a screen may not start without one.
            add("-vga", "std");
        }
        let (accelerator, cpu) = match self.accelerator {
            Accelerator::Kvm => ("kvm", "host"),
            Accelerator::Tcg if IS_ARM => ("tcg", "cortex-a72"),
            // x86-64-v2 and no more: programs take vector and string instructions for fast, and emulated they are not.
            Accelerator::Tcg => ("tcg", "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,-svm"),
        };
        add("-accel", accelerator);
        add("-cpu", cpu);
        // Emulated processors spend longer keeping in step than they save: two run a container half as fast as one.
        add("-smp", &if self.accelerator == Accelerator::Kvm { self.cpus } else { 1 }.to_string());
        add("-m", &format!("{}M", self.memory_bytes >> 20));
        add("-display", "none");
        add("-serial", &format!("file:{CONSOLE}"));
        add("-monitor", &format!("unix:{MONITOR},server=on,wait=off"));
        add("-pidfile", PID_FILE);
        add("-device", "virtio-rng-pci");

        add("-drive", &format!("if=none,id=root,format=qcow2,discard=unmap,cache=unsafe,file={OVERLAY}"));
        add("-device", "virtio-blk-pci,drive=root,bootindex=0");
        add("-drive", &format!("if=none,id=seed,format=raw,readonly=on,file={SEED}"));
        add("-device", "virtio-blk-pci,drive=seed");
        for (index, disk) in self.disks.iter().enumerate() {
            let cache = if disk.is_persistent { "writeback" } else { "unsafe" };
            let file = escape(&disk.file.to_string_lossy());
            add(
                "-drive",
                &format!("if=none,id=data{index},format=raw,discard=unmap,cache={cache},file={file}"),
            );
            let serial = escape(disk.serial.as_deref().unwrap_or_default());
            add("-device", &format!("virtio-blk-pci,drive=data{index},serial={serial}"));
        }

        // The card is not plugged into the network: both end in sockets, and the firewall joins them.
        add("-netdev", &format!("stream,id=card,server=on,addr.type=unix,addr.path={CARD}"));
        add("-device", &format!("virtio-net-pci,netdev=card,mac={},host_mtu={MTU},romfile=", guest_mac()));
        add("-netdev", &format!("stream,id=uplink,server=on,addr.type=unix,addr.path={UPLINK}"));
        let forwards: String =
            self.forwards.iter().map(|(port, at)| format!(",hostfwd=tcp:{at}-:{port}")).collect();
        add(
            "-netdev",
            &format!(
                "user,id=user,ipv6=off,host={GATEWAY},dns={RESOLVER},domainname=cluster.local,dhcpstart={GUEST}{forwards}"
            ),
        );
        add("-netdev", "hubport,id=hub-uplink,hubid=0,netdev=uplink");
        add("-netdev", "hubport,id=hub-user,hubid=0,netdev=user");
        arguments
    }
}

fn escape(value: &str) -> String {
    value.replace(',', ",,")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kvm_device_is_left_alone_unless_the_processor_has_the_flag() {
        let untouched = || panic!("/dev/kvm was opened");
        assert_eq!(Accelerator::choose("", false, untouched).unwrap(), Accelerator::Tcg);
        assert_eq!(Accelerator::choose("tcg", true, untouched).unwrap(), Accelerator::Tcg);
        assert!(Accelerator::choose("kvm", false, untouched).is_err());
        assert!(Accelerator::choose("fast", true, untouched).is_err());
        assert_eq!(Accelerator::choose("", true, || false).unwrap(), Accelerator::Tcg);
        assert_eq!(Accelerator::choose("", true, || true).unwrap(), Accelerator::Kvm);
        assert!(has_virtualisation("flags\t\t: fpu vmx sse\n"));
        assert!(!has_virtualisation("model name\t: svm\nflags\t\t: fpu svm_lock hypervisor\n"));
    }

    #[test]
    fn a_comma_in_a_path_does_not_start_an_option() {
        let disks = [DataDisk { file: "/a,b/disk".into(), serial: Some("data".into()), is_persistent: true }];
        let forwards = &BTreeMap::new();
        let hardware = Hardware {
            accelerator: Accelerator::Tcg,
            cpus: 1,
            memory_bytes: 1 << 30,
            disks: &disks,
            forwards,
        };
        assert!(
            hardware.arguments().iter().any(|argument| argument.ends_with("cache=writeback,file=/a,,b/disk"))
        );
    }
}
