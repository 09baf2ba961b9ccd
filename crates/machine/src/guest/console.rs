//! Reads a guest's serial console for why its agent does not answer.
//!
//! Anybody who is root in the guest can write there. So a finding, which goes into Events, has only our own words.

use std::time::Duration;

use labyard_api::{Config, Finding, Reason};

use super::log_tail;

/// Firmware does not write to the console, so a guest with nothing to boot is silent. A kernel has spoken by then.
const SILENCE: Duration = Duration::from_secs(60);
/// The first few tries may come before the network plugin has opened the guest's egress.
const FAILED_DOWNLOADS: usize = 3;

/// In lower case, what boot loaders, the kernel, systemd, cloud-init and our own scripts print when they give up.
const SIGNS: [(Reason, &[&str]); 5] = [
    (Reason::NoBootableDisk, &["no bootable device", "no bootable option", "grub rescue>"]),
    (Reason::KernelPanic, &["kernel panic - not syncing"]),
    (
        Reason::EmergencyMode,
        &["in emergency mode", "for maintenance", "cannot open access to console", "(initramfs)"],
    ),
    (
        Reason::CloudInitFailed,
        &[
            "failed to start cloud-init",
            "datasource datasourcenone",
            "failed loading yaml blob",
            "does not hold labyard's user-data",
        ],
    ),
    (Reason::AgentDownloadFailed, &["cannot download http", "wrong checksum for http"]),
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Console {
    /// Why the guest has stopped booting, if the console shows that.
    pub trouble: Option<Finding>,
    /// Its end, fit for a status.
    pub last_lines: String,
}

impl Console {
    /// `text` is the end of the console without escapes, of a guest that has been running for `age`.
    pub fn read(text: &str, token: &str, age: Duration, config: &Config) -> Self {
        let is_silent = text.trim().is_empty() && age >= SILENCE * config.time_scale.max(1);
        let reason = if is_silent { Some(Reason::NoBootableDisk) } else { latest_sign(text) };
        Self { trouble: reason.map(explain), last_lines: log_tail(text, token) }
    }
}

fn latest_sign(text: &str) -> Option<Reason> {
    let text = text.to_ascii_lowercase();
    let sign = |line: &str| SIGNS.iter().find(|(_, signs)| signs.iter().any(|sign| line.contains(sign)));
    let mut reasons: Vec<_> = text.lines().filter_map(sign).map(|(reason, _)| *reason).collect();
    if reasons.iter().filter(|&&reason| reason == Reason::AgentDownloadFailed).count() < FAILED_DOWNLOADS {
        reasons.retain(|&reason| reason != Reason::AgentDownloadFailed);
    }
    reasons.pop()
}

fn explain(reason: Reason) -> Finding {
    let message = match reason {
        Reason::NoBootableDisk => {
            "No system has started from the disk. Check that machine.image boots on this architecture, and has a \
             serial console."
        }
        Reason::KernelPanic => "The guest's kernel has panicked. Check machine.image and machine.memory.",
        Reason::EmergencyMode => {
            "The guest has stopped at an emergency prompt. A busy node can make it time out on a disk: restart the \
             session, or bake the image, which then waits for its disks."
        }
        Reason::CloudInitFailed => {
            "The guest could not take in its user-data. Check that machine.image has cloud-init with the NoCloud source."
        }
        _ => "The guest cannot download its agent. Check that guests can reach the operator's port 7471.",
    };
    Finding::no(reason, format!("{message} `labyard logs --console` shows its console."))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reason(text: &str, seconds: u64) -> Option<Reason> {
        let config = serde_yaml::from_str("timeScale: 2").unwrap();
        Console::read(text, "token", Duration::from_secs(seconds), &config).trouble.map(|found| found.reason)
    }

    #[test]
    fn each_way_of_not_booting_has_its_own_reason() {
        let download = "cannot download http://10.96.0.10:7471/agent/0 (attempt 1): curl: (7) refused\n";
        for (text, expected) in [
            ("You are in emergency mode. After logging in, type", Some(Reason::EmergencyMode)),
            ("Cannot open access to console, the root account is locked.", Some(Reason::EmergencyMode)),
            ("[ 1.2] Kernel panic - not syncing: VFS: Unable to mount root fs", Some(Reason::KernelPanic)),
            ("BdsDxe: No bootable option or device was found.", Some(Reason::NoBootableDisk)),
            ("[FAILED] Failed to start cloud-init-network.service", Some(Reason::CloudInitFailed)),
            ("Cloud-init v. 25.1 finished. Datasource DataSourceNone.", Some(Reason::CloudInitFailed)),
            (&download.repeat(FAILED_DOWNLOADS), Some(Reason::AgentDownloadFailed)),
            (&download.repeat(FAILED_DOWNLOADS - 1), None),
            ("Cloud-init v. 25.1 finished. Datasource DataSourceNoCloud [seed=/dev/vdc].", None),
            ("Failed to start cloud-init.service\nKernel panic - not syncing", Some(Reason::KernelPanic)),
        ] {
            assert_eq!(reason(text, 1000), expected, "{text}");
        }
    }

    #[test]
    fn silence_counts_only_once_it_has_outlasted_a_slow_boot() {
        assert_eq!([119, 120].map(|age| reason("\n", age)), [None, Some(Reason::NoBootableDisk)]);
    }

    #[test]
    fn the_guests_words_stay_out_of_the_finding_and_the_token_out_of_the_lines() {
        let text = format!("{}\nKernel panic - not syncing: swordfish hunter2", "x".repeat(100_000));
        let console = Console::read(&text, "hunter2", Duration::ZERO, &Config::default());
        assert!(!console.trouble.unwrap().message.contains("swordfish"));
        assert!(console.last_lines.len() <= 2000 && console.last_lines.ends_with("swordfish [token]"));
    }
}
