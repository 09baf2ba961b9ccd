//! A LabSession: one learner's machine, as it is asked for.

pub mod starting;

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ConditionType, Duration, Lab, LabSessionStatus, Lifetime, MachineSpec, ObjectName, Phase, Reason, limits,
    names,
};

/// What the session should be. An empty spec gives the standard machine and no steps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(
    group = "labyard.dev",
    version = "v1",
    kind = "LabSession",
    namespaced,
    status = "LabSessionStatus",
    shortname = "session",
    shortname = "sessions",
    category = "labyard",
    derive = "PartialEq",
    doc = "One learner's virtual machine, and their grades.",
    selectable = ".spec.lab",
    selectable = ".spec.user",
    printcolumn(name = "Lab", type_ = "string", json_path = ".spec.lab"),
    printcolumn(name = "User", type_ = "string", json_path = ".spec.user"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].reason"),
    printcolumn(name = "Score", type_ = "string", json_path = ".status.score"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "VM", type_ = "string", json_path = ".status.vmName", priority = 1),
    printcolumn(name = "Expires", type_ = "string", json_path = ".status.expiresAt", priority = 1),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].message", priority = 1),
    // A session that has not started yet may get its disk from its Lab, which a rule cannot read.
    validation = Rule::new("self.spec.?state.orValue('') != 'Stopped' || has(self.spec.lab) || self.?status.machine.disk.type.orValue('') == 'Persistent' || self.spec.?machine.disk.type.orValue('') == 'Persistent'")
        .message(STOP_NEEDS_A_DISK).field_path(".spec.state"),
    validation = Rule::new("self.spec.?state.orValue('') != 'Stopped' || oldSelf.spec.?state.orValue('') == 'Stopped' || self.?status.machine.disk.type.orValue('Persistent') == 'Persistent' && (!has(self.status) || !has(self.status.machines) || self.status.machines.all(m, m.machine.disk.type == 'Persistent'))")
        .message(STOP_NEEDS_A_DISK).field_path(".spec.state")
)]
#[x_kube(
    validation = Rule::new("has(self.lab) ? has(oldSelf.lab) && self.lab == oldSelf.lab : !has(oldSelf.lab)")
        .message(IMMUTABLE).field_path(".lab"),
    validation = Rule::new("has(self.user) ? has(oldSelf.user) && self.user == oldSelf.user : !has(oldSelf.user)")
        .message(IMMUTABLE).field_path(".user"),
    validation = Rule::new("has(self.machine) ? has(oldSelf.machine) && self.machine == oldSelf.machine : !has(oldSelf.machine)")
        .message(IMMUTABLE).field_path(".machine"),
    validation = Rule::new("has(self.continues) ? has(oldSelf.continues) && self.continues == oldSelf.continues : !has(oldSelf.continues)")
        .message(IMMUTABLE).field_path(".continues"),
    validation = Rule::new("has(self.reviews) ? has(oldSelf.reviews) && self.reviews == oldSelf.reviews : !has(oldSelf.reviews)")
        .message(IMMUTABLE).field_path(".reviews"),
    validation = Rule::new("!has(self.continues) || !has(self.reviews)")
        .message("cannot be set together with continues").field_path(".reviews"),
    validation = Rule::new("oldSelf.?state.orValue('') != 'Ended' || self.?state.orValue('') == 'Ended'")
        .message("Ended is final; create a new session").field_path(".state"),
    validation = Rule::new("self.?resets.orValue(0) >= oldSelf.?resets.orValue(0)")
        .message("can only rise").field_path(".resets"),
    validation = Rule::new("self.?restarts.orValue(0) >= oldSelf.?restarts.orValue(0)")
        .message("can only rise").field_path(".restarts")
)]
#[serde(rename_all = "camelCase")]
pub struct LabSessionSpec {
    /// The Lab to work through, in this namespace. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lab: Option<ObjectName>,
    /// Who the session is for, as any text. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = limits::USER))]
    pub user: Option<String>,
    /// Changes to the Lab's machine. An omitted field keeps its default, and an empty list means none. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<MachineSpec>,
    /// Running (the default); Stopped, which needs a Persistent disk; or Ended, which is final, removes the machine and keeps the grades.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<State>,
    /// How long the session lives from when it is first Ready, up to the Lab's `lifetime.maxTtl`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[x_kube(validation = Rule::new("duration(self) >= duration('1s')").message("must be at least 1s; omit it for no limit"))]
    pub ttl: Option<Duration>,
    /// Ends the session after this long without terminal input, a command or a check.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[x_kube(validation = Rule::new("duration(self) >= duration('1s')").message("must be at least 1s; omit it for no limit"))]
    pub idle_timeout: Option<Duration>,
    /// Raise this to replace the machine and its files with fresh ones. Grades stay.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub resets: Option<i32>,
    /// Raise this to shut the guest down and boot it again. A Persistent disk is kept, and an Ephemeral one is lost.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub restarts: Option<i32>,
    /// Refuses deleting, ending and resetting the session, and keeps it from expiring.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protect: Option<bool>,
    /// What to do about hand edits to the session's objects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drift: Option<Drift>,
    /// A backend's own id for the session, which replies and webhooks repeat.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = limits::LABEL))]
    pub reference: Option<String>,
    /// An ended session of the same user and lab, whose passes and kept disk this one takes over. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub continues: Option<ObjectName>,
    /// An ended session of the same user and lab, whose kept disk this one boots to be looked at. It is never graded. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reviews: Option<ObjectName>,
    /// By a machine's name: raise this to restart that one alone. `restarts` restarts all of them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = limits::MACHINES))]
    pub machine_restarts: BTreeMap<String, i32>,
}

const KEEP_DISK_IN_A_CLASS_SECONDS: u64 = 7 * 24 * 3600;
const IMMUTABLE: &str = "is immutable; create a new session to change it";
const STOP_NEEDS_A_DISK: &str = "stopping would lose the learner's files; only a session with machine.disk.type Persistent can be stopped";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum State {
    #[default]
    Running,
    Stopped,
    Ended,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Drift {
    /// Repair (the default) undoes hand edits, without ever restarting the guest. Report only shows them in the InSync condition.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<DriftPolicy>,
    /// Differences to leave alone and not report.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub ignore: Vec<DriftIgnore>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DriftPolicy {
    Repair,
    Report,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DriftIgnore {
    /// The kind of object.
    pub kind: OwnedKind,
    /// A field and all that is beneath it, such as spec.ports or /spec/ports. Omit it for the whole object.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub path: Option<String>,
}

/// The kinds of object that make up a session's machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum OwnedKind {
    NetworkPolicy,
    PersistentVolumeClaim,
    Secret,
    Service,
    VirtualMachine,
}

/// Why a session cannot be given more time.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum CannotExtend {
    #[error("the session has ended; start a new one")]
    Ended,
    #[error("the session ends with its class; move the LabClass's endsAt for more time")]
    ClassEnds,
    #[error("the session has no time limit, so there is nothing to extend")]
    Unlimited,
    #[error("the session already has the {0} that its lab allows; raise the Lab's lifetime.maxTtl for more")]
    AtCap(Duration),
}

/// Where a session stands, as callers are told.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Summary {
    pub name: String,
    pub phase: Phase,
    /// Of the Ready condition, as is the message.
    pub reason: Option<String>,
    pub message: Option<String>,
}

impl LabSession {
    /// A session that has been told to end is Ended, even before the operator says so.
    pub fn summary(&self) -> Summary {
        let (phase, why) = if self.is_ended() && self.phase() != Phase::Ended {
            let message = "The session was ended. Its grades are kept.";
            (Phase::Ended, Some((Reason::Ended.as_str().to_owned(), message.to_owned())))
        } else {
            (self.phase(), self.ready_condition().map(|ready| (ready.reason.clone(), ready.message.clone())))
        };
        let (reason, message) = why.unzip();
        Summary { name: self.metadata.name.clone().unwrap_or_default(), phase, reason, message }
    }

    pub fn phase(&self) -> Phase {
        self.status.as_ref().and_then(|status| status.phase).unwrap_or_default()
    }

    pub fn ready_condition(&self) -> Option<&Condition> {
        self.status.as_ref()?.condition(ConditionType::Ready)
    }

    /// Whether the session is over, or has been told to be.
    pub fn is_ended(&self) -> bool {
        self.spec.state == Some(State::Ended) || self.phase() == Phase::Ended
    }

    pub fn is_protected(&self) -> bool {
        self.spec.protect == Some(true)
    }

    /// The name of the class that it belongs to.
    pub fn class(&self) -> Option<&str> {
        names::annotation(&self.metadata, names::CLASS_LABEL)
    }

    pub fn is_review(&self) -> bool {
        self.spec.reviews.is_some()
    }

    /// The session that it continues or reviews.
    pub fn predecessor(&self) -> Option<&ObjectName> {
        self.spec.continues.as_ref().or(self.spec.reviews.as_ref())
    }

    /// Whether it was stopped for being idle, and not by somebody's decision.
    pub fn is_stopped_idle(&self) -> bool {
        let is_marked = names::annotation(&self.metadata, names::STOPPED_IDLE).is_some();
        is_marked && self.spec.state == Some(State::Stopped) && !self.is_ended()
    }

    /// How long its Persistent disk outlives it, in seconds.
    pub fn keep_disk_seconds(&self, lab: Option<&Lab>) -> u64 {
        let default = if self.class().is_some() { KEEP_DISK_IN_A_CLASS_SECONDS } else { 0 };
        self.lifetime(lab).and_then(|lifetime| lifetime.keep_disk.as_ref()).map_or(default, Duration::seconds)
    }

    /// Whether the status describes the spec as it is now.
    pub fn is_observed(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.observed_generation == self.metadata.generation)
    }

    /// Whether the status has yet to take in a reset, and so describes the machine before it.
    pub fn is_resetting(&self) -> bool {
        let observed = self.status.as_ref().and_then(|status| status.observed_resets);
        self.spec.resets.unwrap_or(0) != observed.unwrap_or(0)
    }

    /// Whether a machine that the operator has seen is still to be replaced.
    pub fn is_reset_pending(&self) -> bool {
        let observed = self.status.as_ref().and_then(|status| status.observed_resets);
        observed.is_some_and(|observed| observed < self.spec.resets.unwrap_or(0))
    }

    /// Whether the guest is still to be shut down for a restart.
    pub fn is_restart_pending(&self) -> bool {
        let observed = self.status.as_ref().and_then(|status| status.observed_restarts);
        observed.unwrap_or(0) < self.spec.restarts.unwrap_or(0)
    }

    /// Whether starting the same lab again should give this session back.
    pub fn is_live(&self) -> bool {
        let failed = self.phase() == Phase::Failed && !self.is_resetting();
        !failed && !self.is_ended() && self.metadata.deletion_timestamp.is_none()
    }

    /// The `ttl` in force, in seconds: the session's own or else the Lab's, within the Lab's cap.
    pub fn ttl_seconds(&self, lab: Option<&Lab>) -> Option<u64> {
        let lifetime = self.lifetime(lab);
        let asked = self.spec.ttl.as_ref().or(lifetime.and_then(|lifetime| lifetime.ttl.as_ref()));
        let cap = lifetime.and_then(|lifetime| lifetime.max_ttl.as_ref());
        asked.into_iter().chain(cap).map(Duration::seconds).filter(|&seconds| seconds > 0).min()
    }

    /// The `idleTimeout` in force, in seconds.
    pub fn idle_seconds(&self, lab: Option<&Lab>) -> Option<u64> {
        let default = self.lifetime(lab).and_then(|lifetime| lifetime.idle_timeout.as_ref());
        self.spec.idle_timeout.as_ref().or(default).map(Duration::seconds).filter(|&seconds| seconds > 0)
    }

    /// The `spec.ttl` that gives the session `extra` more time, or as much of it as its Lab and its class allow.
    pub fn extended_ttl(&self, lab: Option<&Lab>, extra: &Duration) -> Result<Duration, CannotExtend> {
        if self.is_ended() {
            return Err(CannotExtend::Ended);
        }
        let status = self.status.as_ref();
        let class_end =
            status.and_then(|status| status.class_ends_at.as_ref()).filter(|_| !self.is_protected());
        let Some(ttl) = self.ttl_seconds(lab) else {
            return Err(if class_end.is_some() { CannotExtend::ClassEnds } else { CannotExtend::Unlimited });
        };
        // A Lab that was shortened since does not take back time that has been shown.
        let shown = status.and_then(|status| self.ttl_until(status.expires_at.as_ref()?.0));
        let current = ttl.max(shown.unwrap_or(0));
        let by_class = class_end.and_then(|end| self.ttl_until(end.0)).unwrap_or(u64::MAX);
        match self.lifetime(lab).and_then(|lifetime| lifetime.max_ttl.as_ref()) {
            _ if current >= by_class => Err(CannotExtend::ClassEnds),
            Some(cap) if current >= cap.seconds() => Err(CannotExtend::AtCap(cap.clone())),
            cap => {
                let cap = cap.map_or(u64::MAX, Duration::seconds).min(by_class);
                Ok(Duration::from_seconds((current + extra.seconds()).min(cap)))
            }
        }
    }

    /// The Lab's limits, or while it is missing those that it had.
    pub fn lifetime<'a>(&'a self, lab: Option<&'a Lab>) -> Option<&'a Lifetime> {
        lab.map_or_else(|| self.status.as_ref()?.lifetime.as_ref(), |lab| lab.spec.lifetime.as_ref())
    }

    /// The `ttl` that would run out at `end`, in seconds, once it is known when it counts from.
    fn ttl_until(&self, end: Timestamp) -> Option<u64> {
        let status = self.status.as_ref()?;
        let from = status.ttl_from.as_ref().or(status.ready_at.as_ref())?.0;
        Some(end.duration_since(from).as_secs().try_into().unwrap_or(0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn extend(session: &str, lifetime: &str, extra: &str) -> Result<String, CannotExtend> {
        let session = LabSession::new("alice", serde_yaml::from_str(session).unwrap());
        let lab = Lab::new("intro", serde_yaml::from_str(&format!("lifetime: {lifetime}")).unwrap());
        session.extended_ttl(Some(&lab), &extra.parse().unwrap()).map(|ttl| ttl.to_string())
    }

    #[test]
    fn an_extension_adds_to_the_ttl_in_force_and_stops_at_the_cap() {
        assert_eq!(extend("{}", "{ttl: 1h}", "30m").unwrap(), "1h30m");
        assert_eq!(extend("ttl: 10m", "{ttl: 1h}", "30m").unwrap(), "40m");
        assert_eq!(extend("{}", "{ttl: 1h, maxTtl: 2h}", "5h").unwrap(), "2h");
    }

    #[test]
    fn time_before_a_class_starts_is_not_counted_as_used() {
        let times = "readyAt: '2027-01-11T08:42:00Z', ttlFrom: '2027-01-11T09:00:00Z', expiresAt: '2027-01-11T10:00:00Z'";
        let session: LabSession =
            serde_yaml::from_str(&format!("{{metadata: {{}}, spec: {{ttl: 1h}}, status: {{{times}}}}}"))
                .unwrap();
        assert_eq!(session.extended_ttl(None, &"5m".parse().unwrap()).unwrap().as_str(), "1h5m");
    }

    #[test]
    fn no_extension_reaches_past_the_end_of_the_class() {
        let extend = |spec: &str| {
            let status = "{readyAt: '2027-01-11T09:00:00Z', classEndsAt: '2027-01-11T11:00:00Z'}";
            let session: LabSession =
                serde_yaml::from_str(&format!("{{metadata: {{}}, spec: {{{spec}}}, status: {status}}}"))
                    .unwrap();
            session.extended_ttl(None, &"30m".parse().unwrap()).map(|ttl| ttl.to_string())
        };
        assert_eq!(extend("ttl: 1h").unwrap(), "1h30m");
        assert_eq!(extend("ttl: 1h50m").unwrap(), "2h");
        assert_eq!(extend("ttl: 2h"), Err(CannotExtend::ClassEnds));
        assert_eq!(extend(""), Err(CannotExtend::ClassEnds));
        assert_eq!(extend("protect: true"), Err(CannotExtend::Unlimited));
    }

    #[test]
    fn the_cap_of_a_lab_that_has_been_deleted_still_holds() {
        let session: LabSession =
            serde_yaml::from_str("{metadata: {}, spec: {}, status: {lifetime: {ttl: 1h, maxTtl: 2h}}}")
                .unwrap();
        assert_eq!(session.extended_ttl(None, &"5h".parse().unwrap()).unwrap().as_str(), "2h");
    }

    #[test]
    fn a_refused_extension_says_why() {
        assert_eq!(extend("ttl: 3h", "{maxTtl: 2h}", "1m"), Err(CannotExtend::AtCap("2h".parse().unwrap())));
        assert_eq!(extend("{}", "{}", "1m"), Err(CannotExtend::Unlimited));
        assert_eq!(extend("{ttl: 1h, state: Ended}", "{}", "1m"), Err(CannotExtend::Ended));
    }
}
