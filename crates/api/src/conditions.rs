//! The conditions that Labyard reports, and every reason that they can give.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use crate::{limits, stored_time};

macro_rules! named {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($variant),)*
                }
            }

            pub fn parse(text: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|known| known.as_str() == text)
            }
        }
    };
}

named! {
    /// In the order that they are listed.
    ConditionType {
        Ready,
        VMReady,
        Provisioned,
        Isolated,
        InSync,
    }
}

named! {
    /// Also the reasons of Events. Each message says what to do; `docs/troubleshooting.md` says more.
    Reason {
        // All is well.
        Ready,
        Running,
        Provisioned,
        Isolated,
        InSync,
        Repaired,
        // On the way.
        Pending,
        WaitingForSlot,
        Scheduled,
        Starting,
        Booting,
        Provisioning,
        ClosingNetwork,
        JoiningNetwork,
        WaitingForMachines,
        RunningSetup,
        Filling,
        Stopping,
        Restarting,
        // Something must be put right before a VM is made.
        LabNotFound,
        AssetsUnavailable,
        InvalidSpec,
        KubeVirtMissing,
        NameTaken,
        WriteRefused,
        ApiError,
        // The VM.
        QuotaExceeded,
        PodRefused,
        Unschedulable,
        ImagePullFailed,
        VMIRefused,
        LaunchFailed,
        CrashLoop,
        DiskUnavailable,
        Paused,
        GuestLost,
        AgentUnreachable,
        StartDeadlineExceeded,
        // The guest, as its console shows it.
        NoBootableDisk,
        KernelPanic,
        EmergencyMode,
        CloudInitFailed,
        AgentDownloadFailed,
        // The guest, as its agent reports it.
        DiskStageFailed,
        DockerStageFailed,
        OpenTofuStageFailed,
        ProvidersStageFailed,
        ImagesStageFailed,
        ToolStageFailed,
        InstallFailed,
        SelfTestFailed,
        SystemUnbootable,
        AgentOutdated,
        SetupFailed,
        MissingTool,
        PolicyNotEnforced,
        CanaryUnreachable,
        VxlanMissing,
        PrivateNetworkBlocked,
        PacketsTooLarge,
        JoinFailed,
        Drifted,
        // Asked for.
        Stopped,
        Ended,
        Expired,
        IdleTimeout,
    }
}

impl Reason {
    /// Whether somebody may have to act, as opposed to waiting or having got what they asked for.
    pub fn is_problem(self) -> bool {
        (Self::LabNotFound..=Self::Drifted).contains(&self)
    }
}

/// A condition before it has a time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// `None` is Unknown.
    pub holds: Option<bool>,
    pub reason: Reason,
    pub message: String,
}

impl Finding {
    pub fn yes(reason: Reason, message: impl Into<String>) -> Self {
        Self { holds: Some(true), reason, message: message.into() }
    }

    pub fn no(reason: Reason, message: impl Into<String>) -> Self {
        Self { holds: Some(false), reason, message: message.into() }
    }

    pub fn unknown(reason: Reason, message: impl Into<String>) -> Self {
        Self { holds: None, reason, message: message.into() }
    }

    /// Sets this as the condition `kind`. The transition time moves only when the status flips.
    pub fn set(
        self,
        conditions: &mut Vec<Condition>,
        kind: ConditionType,
        generation: Option<i64>,
        now: Timestamp,
    ) {
        let status = match self.holds {
            Some(true) => "True",
            Some(false) => "False",
            None => "Unknown",
        };
        let previous = conditions.extract_if(.., |condition| condition.type_ == kind.as_str()).last();
        let unchanged_since = previous.filter(|old| old.status == status).map(|old| old.last_transition_time);
        conditions.push(Condition {
            type_: kind.as_str().to_owned(),
            status: status.to_owned(),
            reason: self.reason.as_str().to_owned(),
            message: self.message.chars().take(limits::MESSAGE).collect(),
            observed_generation: generation,
            last_transition_time: unchanged_since.unwrap_or_else(|| stored_time(now)),
        });
        conditions.sort_by_key(|condition| ConditionType::parse(&condition.type_));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transition_time_moves_only_when_the_status_flips() {
        let mut conditions = Vec::new();
        let mut since = |finding: Finding, second| {
            finding.set(
                &mut conditions,
                ConditionType::Ready,
                Some(1),
                Timestamp::from_second(second).unwrap(),
            );
            conditions[0].last_transition_time.0.as_second()
        };
        assert_eq!(since(Finding::no(Reason::Starting, ""), 1), 1);
        assert_eq!(since(Finding::no(Reason::Booting, ""), 2), 1);
        assert_eq!(since(Finding::yes(Reason::Ready, ""), 3), 3);
    }

    #[test]
    fn conditions_keep_a_fixed_order() {
        let mut conditions = Vec::new();
        for kind in [ConditionType::InSync, ConditionType::Ready, ConditionType::Isolated] {
            Finding::no(Reason::Pending, "").set(&mut conditions, kind, None, Timestamp::UNIX_EPOCH);
        }
        let order: Vec<_> = conditions.iter().map(|condition| condition.type_.as_str()).collect();
        assert_eq!(order, ["Ready", "Isolated", "InSync"]);
    }
}
