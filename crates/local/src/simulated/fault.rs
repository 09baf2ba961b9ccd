//! The faults that an image's name can ask for.

use anyhow::{Context, Result};
use labyard_protocol::{JOIN, STAGES};

const EMERGENCY: &str = "[\x1b[0;1;31m TIME \x1b[0m] Timed out waiting for device dev-vda15.device.\r\n\
                         You are in emergency mode.\r\nPress Enter to continue.\r\n";
const PANIC: &str = "[    1.204] Kernel panic - not syncing: VFS: Unable to mount root fs\r\n";

/// What a guest whose image is `simulated/<fault>` does wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Missing,
    NoDisk,
    CrashLoop,
    Refused,
    /// With what its console shows, if it has one.
    NeverBoots(Option<&'static str>),
    /// Its agent is silent until the operator has served the one that its user-data names.
    DownloadsAgent,
    /// Its instance takes time to go.
    SlowStop,
    /// Its probe starts 10 s late, as on KubeVirt.
    LateProbe,
    /// A dial that the policies forbid times out, where by default it is refused at once.
    DropsPackets,
    NoIsolation(Option<Loss>),
    /// Its agent is from before labs of several machines.
    OldAgent,
    NoVxlan,
    /// Nothing that it sends or is sent on the private network arrives.
    DropsUdp,
    /// Only small packets do.
    SmallMtu,
    /// In this stage, or in `join` or `setup`.
    Fail(&'static str),
    Hang(&'static str),
}

/// When a guest's dials are lost on their way to the operator, which looks like isolation and is none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// For a few seconds from the moment that its provisioning egress closes.
    Brief,
    /// For ever from that moment.
    Lasting,
    /// From its boot.
    Total,
}

impl Fault {
    pub fn of(image: &str) -> Result<Option<Self>> {
        let Some(name) = image.strip_prefix("simulated/") else { return Ok(None) };
        let stage = |name| STAGES.into_iter().chain([JOIN, "setup"]).find(|stage| *stage == name);
        let fault = match name {
            "missing" => Some(Self::Missing),
            "no-disk" => Some(Self::NoDisk),
            "crash-loop" => Some(Self::CrashLoop),
            "refused" => Some(Self::Refused),
            "never-boots" => Some(Self::NeverBoots(None)),
            "emergency" => Some(Self::NeverBoots(Some(EMERGENCY))),
            "panic" => Some(Self::NeverBoots(Some(PANIC))),
            "downloads-agent" => Some(Self::DownloadsAgent),
            "slow-stop" => Some(Self::SlowStop),
            "late-probe" => Some(Self::LateProbe),
            "drops-packets" => Some(Self::DropsPackets),
            "old-agent" => Some(Self::OldAgent),
            "no-vxlan" => Some(Self::NoVxlan),
            "drops-udp" => Some(Self::DropsUdp),
            "small-mtu" => Some(Self::SmallMtu),
            "no-isolation" => Some(Self::NoIsolation(None)),
            "no-isolation-brief-loss" => Some(Self::NoIsolation(Some(Loss::Brief))),
            "no-isolation-lasting-loss" => Some(Self::NoIsolation(Some(Loss::Lasting))),
            "no-isolation-total-loss" => Some(Self::NoIsolation(Some(Loss::Total))),
            _ => match name.split_once('-') {
                Some(("fail", name)) => stage(name).map(Self::Fail),
                Some(("hang", name)) => stage(name).map(Self::Hang),
                _ => None,
            },
        };
        fault.map(Some).with_context(|| format!("the simulated node knows no fault {name:?}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_misspelt_fault_is_an_error_and_not_a_healthy_guest() {
        assert_eq!(Fault::of("simulated/fail-self-test").unwrap(), Some(Fault::Fail("self-test")));
        assert_eq!(Fault::of("quay.io/containerdisks/debian:13").unwrap(), None);
        Fault::of("simulated/fail-dokcer").unwrap_err();
    }
}
