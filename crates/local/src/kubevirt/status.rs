//! The status of a VMI and its VM, with the quirks that an operator has to cope with.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::NODE_NAME;

/// How far a launcher pod has come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PodState {
    /// Also while it waits for a Secret, which no condition reports.
    Starting,
    Refused(String),
    ClaimMissing(String),
    Unschedulable(String),
    PullFailed {
        backing_off: bool,
        message: String,
    },
    /// The pod runs, and virt-handler cannot start a guest in it.
    LaunchFailed(String),
    Running {
        ready: bool,
    },
    /// The pod has been told to end, and its guest has not gone yet.
    Terminating,
    Succeeded,
    Failed {
        ran: bool,
    },
}

impl PodState {
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed { .. })
    }

    fn phase(&self) -> &'static str {
        match self {
            Self::Refused(_) | Self::ClaimMissing(_) => "Pending",
            Self::Starting | Self::Unschedulable(_) | Self::PullFailed { .. } => "Scheduling",
            Self::LaunchFailed(_) => "Scheduled",
            Self::Running { .. } | Self::Terminating => "Running",
            Self::Succeeded => "Succeeded",
            Self::Failed { .. } => "Failed",
        }
    }

    fn conditions(&self, terminating: bool) -> Vec<Condition> {
        let unready = |reason, message| Condition::new("Ready", false, reason, message);
        let ready = match self {
            Self::Refused(_) | Self::ClaimMissing(_) => unready("PodNotExists", "there is no launcher pod"),
            _ if terminating || *self == Self::Terminating || self.is_final() => {
                unready("PodTerminating", "the launcher pod is ending")
            }
            Self::Running { ready: true } => Condition::new("Ready", true, "", ""),
            Self::Running { ready: false } => unready("ContainersNotReady", "unready containers: [compute]"),
            _ => unready("GuestNotRunning", "the guest is not running"),
        };
        let other = match self {
            Self::Refused(message) => Condition::new("Synchronized", false, "FailedCreate", message),
            Self::ClaimMissing(message) => {
                Condition::new("Synchronized", false, "FailedPvcNotFound", message)
            }
            Self::Unschedulable(message) => Condition::new("PodScheduled", false, "Unschedulable", message),
            Self::PullFailed { message, .. } => {
                Condition::new("Synchronized", false, self.printable(), message)
            }
            // Its reason is a whole sentence.
            Self::LaunchFailed(message) => {
                Condition::new("Synchronized", false, "Synchronizing with the Domain failed.", message)
            }
            _ => return vec![ready],
        };
        vec![ready, other]
    }

    fn printable(&self) -> &'static str {
        match self {
            Self::Starting | Self::Refused(_) | Self::LaunchFailed(_) => "Starting",
            Self::ClaimMissing(_) => "ErrorPvcNotFound",
            Self::Unschedulable(_) => "ErrorUnschedulable",
            Self::PullFailed { backing_off: false, .. } => "ErrImagePull",
            Self::PullFailed { backing_off: true, .. } => "ImagePullBackOff",
            Self::Running { .. } | Self::Terminating => "Running",
            Self::Succeeded | Self::Failed { .. } => "Stopped",
        }
    }

    pub fn instance_status(&self) -> Value {
        let node = matches!(self, Self::Running { .. } | Self::Terminating).then_some(NODE_NAME);
        json!({"phase": self.phase(), "conditions": self.conditions(false), "nodeName": node})
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct VmStatus {
    printable_status: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    created: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    ready: bool,
    conditions: Vec<Condition>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    desired_generation: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_failure: Option<StartFailure>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Condition {
    r#type: String,
    status: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    reason: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_transition_time: Option<Timestamp>,
}

impl Condition {
    fn new(kind: &str, status: bool, reason: &str, message: &str) -> Self {
        Self {
            r#type: kind.into(),
            status: if status { "True" } else { "False" }.into(),
            reason: reason.into(),
            message: message.into(),
            last_transition_time: None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct StartFailure {
    consecutive_fail_count: i64,
    #[serde(rename = "lastFailedVMIUID")]
    last_failed_instance: String,
    pub retry_after_timestamp: Timestamp,
}

impl StartFailure {
    /// Counts one more VMI that ended before it ran.
    pub fn after(earlier: Option<&Self>, instance: &str, now: Timestamp, jitter_seconds: i64) -> Self {
        if let Some(same) = earlier.filter(|earlier| earlier.last_failed_instance == instance) {
            return same.clone();
        }
        let count = earlier.map_or(0, |earlier| earlier.consecutive_fail_count) + 1;
        let delay = SignedDuration::from_secs((10 * count * count + jitter_seconds).min(300));
        Self {
            consecutive_fail_count: count,
            last_failed_instance: instance.into(),
            retry_after_timestamp: whole_seconds(now + delay),
        }
    }
}

/// All that a VM's status is made from.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub deleting: bool,
    pub generation: Option<i64>,
    pub instance: Option<InstanceFacts>,
    /// Why the VMI was refused.
    pub refusal: Option<String>,
    pub start_failure: Option<StartFailure>,
}

#[derive(Clone, Debug)]
pub struct InstanceFacts {
    pub state: PodState,
    pub terminating: bool,
    pub needs_restart: bool,
}

impl VmStatus {
    pub fn next(&self, facts: &Facts, now: Timestamp) -> Self {
        let mut next = self.clone();
        let mut wanted = match &facts.instance {
            Some(instance) => {
                next.desired_generation = facts.generation;
                let mut conditions = instance.state.conditions(instance.terminating);
                if instance.needs_restart {
                    let message = "the template changed in a way that a running guest cannot follow";
                    conditions.push(Condition::new("RestartRequired", true, "", message));
                } else {
                    next.observed_generation = facts.generation;
                }
                conditions
            }
            None => {
                // What was copied from the last VMI stays behind.
                let own = |c: &&Condition| matches!(&*c.r#type, "Ready" | "Failure" | "RestartRequired");
                let ready = Condition::new("Ready", false, "VMINotExists", "there is no VMI");
                [ready].into_iter().chain(self.conditions.iter().filter(|c| !own(c)).cloned()).collect()
            }
        };
        wanted.extend(facts.refusal.iter().map(|why| Condition::new("Failure", true, "FailedCreate", why)));

        next.created = facts.instance.is_some();
        next.ready = wanted.iter().any(|c| c.r#type == "Ready" && c.status == "True");
        next.conditions = wanted.into_iter().map(|condition| self.keep_or_stamp(condition, now)).collect();
        next.start_failure = facts.start_failure.clone();
        next.printable_status = match &facts.instance {
            _ if facts.deleting => "Terminating",
            Some(instance) if !instance.state.is_final() && instance.terminating => "Stopping",
            Some(instance) if !instance.state.is_final() => instance.state.printable(),
            _ if facts.start_failure.is_some() => "CrashLoopBackOff",
            _ => "Stopped",
        }
        .into();
        next
    }

    /// A message is only ever refreshed along with its status or reason.
    fn keep_or_stamp(&self, new: Condition, now: Timestamp) -> Condition {
        (self.conditions.iter())
            .find(|old| (&old.r#type, &old.status, &old.reason) == (&new.r#type, &new.status, &new.reason))
            .cloned()
            .unwrap_or(Condition { last_transition_time: Some(whole_seconds(now)), ..new })
    }
}

fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    fn with(state: PodState) -> Facts {
        let instance = InstanceFacts { state, terminating: false, needs_restart: false };
        Facts { generation: Some(1), instance: Some(instance), ..Facts::default() }
    }

    fn summary(status: &VmStatus) -> String {
        let conditions = status.conditions.iter().map(|c| format!(" {}={}/{}", c.r#type, c.status, c.reason));
        format!("{}:{}", status.printable_status, conditions.collect::<String>())
    }

    #[test]
    fn each_cause_shows_as_it_does_on_kubevirt() {
        let pull = PodState::PullFailed { backing_off: true, message: "m".into() };
        let crashed = Some(StartFailure::after(None, "vmi", NOW, 0));
        for (facts, expected) in [
            (
                with(PodState::Refused("m".into())),
                "Starting: Ready=False/PodNotExists Synchronized=False/FailedCreate",
            ),
            (with(pull), "ImagePullBackOff: Ready=False/GuestNotRunning Synchronized=False/ImagePullBackOff"),
            (
                with(PodState::Unschedulable("m".into())),
                "ErrorUnschedulable: Ready=False/GuestNotRunning PodScheduled=False/Unschedulable",
            ),
            (with(PodState::Running { ready: false }), "Running: Ready=False/ContainersNotReady"),
            (with(PodState::Terminating), "Running: Ready=False/PodTerminating"),
            (
                Facts { refusal: Some("m".into()), ..Facts::default() },
                "Stopped: Ready=False/VMINotExists Failure=True/FailedCreate",
            ),
            (
                Facts { start_failure: crashed, ..Facts::default() },
                "CrashLoopBackOff: Ready=False/VMINotExists",
            ),
        ] {
            assert_eq!(summary(&VmStatus::default().next(&facts, NOW)), expected);
        }
    }

    #[test]
    fn copied_conditions_outlive_the_vmi_until_the_next_one() {
        let stuck = VmStatus::default().next(&with(PodState::Unschedulable("m".into())), NOW);
        let stopped = stuck.next(&Facts::default(), NOW);
        assert_eq!(summary(&stopped), "Stopped: Ready=False/VMINotExists PodScheduled=False/Unschedulable");
        assert!(json!(stopped)["created"].is_null());
        let running = stopped.next(&with(PodState::Running { ready: true }), NOW);
        assert_eq!(summary(&running), "Running: Ready=True/");
    }

    #[test]
    fn a_new_message_alone_changes_nothing() {
        let first = VmStatus::default().next(&with(PodState::Refused("quota".into())), NOW);
        assert_eq!(first.next(&with(PodState::Refused("security".into())), Timestamp::MAX), first);
    }

    #[test]
    fn the_observed_generation_lags_while_a_restart_is_required() {
        let running = PodState::Running { ready: true };
        let before = VmStatus::default().next(&with(running.clone()), NOW);
        let instance = Some(InstanceFacts { state: running, terminating: false, needs_restart: true });
        let after = before.next(&Facts { generation: Some(2), instance, ..Facts::default() }, NOW);
        assert_eq!((after.observed_generation, after.desired_generation), (Some(1), Some(2)));
    }

    #[test]
    fn retries_slow_down_with_the_square_of_the_failures() {
        let mut failure = None;
        let delays = ["a", "b", "b", "c", "d", "e", "f"].map(|vmi| {
            let next = StartFailure::after(failure.as_ref(), vmi, NOW, 0);
            failure.insert(next).retry_after_timestamp.as_second()
        });
        assert_eq!(delays, [10, 40, 40, 90, 160, 250, 300]);
    }
}
