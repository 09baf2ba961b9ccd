//! A LabSession's status. The operator writes it. Its grades are a summary of the LabResult, which the gateway also keeps current.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    BrokenCheck, ConditionType, Lifetime, Machine, MachineStatus, Passback, PrivateNetwork, StepResult,
    StepWeight, limits,
};

/// What the session is now.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LabSessionStatus {
    /// A one-word summary for people. Programs should wait for the Ready condition.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// Ready (a learner can type now and every promised tool works), VMReady, Provisioned, Isolated and InSync.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The `spec.resets` that the current machine belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_resets: Option<i32>,
    /// The `spec.restarts` for which the guest has been shut down.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_restarts: Option<i32>,
    /// The machine with every default filled in. Edits to the Lab leave it alone, unless a session that was never Ready is reset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<Machine>,
    /// The session's VirtualMachine. Its Secret, Service, policy and volume claim have the same name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vm_name: Option<String>,
    /// The Service in front of the grading port.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_name: Option<String>,
    /// Warm if the machine came from a pool, else Cold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<Start>,
    /// When the latest start, resume, restart or recovery began. The start deadline counts from here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,
    /// When the session was first Ready. `ttl` counts from here, unless `ttlFrom` is set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_at: Option<Time>,
    /// When `ttl` counts from instead, if the session's class starts after that, or an outage of the operator has been made up for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl_from: Option<Time>,
    /// The end of the latest outage of the operator whose length has been added to `ttlFrom`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credited_until: Option<Time>,
    /// The Lab's `lifetime` as it was last seen, which stays in force while the Lab is missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lifetime: Option<Lifetime>,
    /// The earliest that the session can expire, by `ttl`, `idleTimeout` or its class's end. Activity and extensions move it on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Time>,
    /// Whether the session is only stopped at `expiresAt`, by its Lab's `onIdle`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub expiry_stops: bool,
    /// When the session's class ends, if it has one. No extension reaches past it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class_ends_at: Option<Time>,
    /// When the session ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Time>,
    /// Until when the ended session's Persistent disk is kept, for as long as it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk_kept_until: Option<Time>,
    /// When the session became Failed, for as long as it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_at: Option<Time>,
    /// Whether the current machine may hold a learner's work. Only `resets`, `state` and expiry remove such a machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_use: Option<bool>,
    /// The UID of the running VirtualMachineInstance, once it has been Ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_guest: Option<String>,
    /// The UID of the volume claim that a persistent machine was first Ready with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk_uid: Option<String>,
    /// The UID of the volume claim that it was last Ready with. The Lab's setup never runs on that disk again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_disk: Option<String>,
    /// How many times a ready guest has been lost to a poweroff, a crash or its node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub guests_lost: Option<i32>,
    /// By step id, its `attempts` when the machine last lost its files, to a reset or with an Ephemeral disk's guest.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub attempts_on_earlier_disks: BTreeMap<String, i32>,
    /// The provisioning stages and the lab's setup, as the guest last reported them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<StageStatus>,
    /// The last lines of the serial console, while they show why the guest's agent does not answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub console: Option<String>,
    /// When the guest reached each point of the latest start.
    #[serde(default, skip_serializing_if = "Timeline::is_empty")]
    pub timeline: Timeline,
    /// The versions and images that the guest itself reported.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inventory: Option<Inventory>,
    /// The result of each step that has been checked. Only deleting the session removes them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["id"]))]
    pub steps: Vec<StepResult>,
    /// Points out of those of the Lab's required steps, such as 3/8. Once the session has ended, only an override changes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<String>,
    /// The ids of the steps that the score is out of: the Lab's, as they were when the session ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub out_of: Option<Vec<String>>,
    /// The steps in `outOf` that are optional or not worth one point.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub weights: Vec<StepWeight>,
    /// The latest check, if its grader gave no verdict.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub broken_check: Option<BrokenCheck>,
    /// How many overrides have been made, undone ones included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overrides: Option<i32>,
    /// Whether `steps` has the passes of the sessions that this one continues or reviews.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_earlier_passes: bool,
    /// The revision of the LabResult that the grades here summarise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result_revision: Option<i64>,
    /// What the configured webhooks are owed, and which of them have taken it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notifications: Vec<Notification>,
    /// The score that the learner's learning platform has, or is owed, as the LabResult has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passback: Option<Box<Passback>>,
    /// Each machine of a Lab that lists `machines`. The fields above that describe one machine describe the first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::MACHINES))]
    pub machines: Vec<MachineStatus>,
    /// The network among `machines`, once all of them have passed their isolation tests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub private_network: Option<PrivateNetwork>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Timeline {
    /// When its agent first answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answered_at: Option<Time>,
    /// When it had made its last download.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub downloaded_at: Option<Time>,
    /// When it passed the isolation test.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub isolated_at: Option<Time>,
    /// When its last stage succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provisioned_at: Option<Time>,
}

impl Timeline {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The earlier of the two times for each point, leaving out those from before `start`.
    #[must_use]
    pub fn merged(self, other: Self, start: Option<&Time>) -> Self {
        let first = |one: Option<Time>, other: Option<Time>| {
            one.into_iter().chain(other).filter(|time| Some(time) >= start).min()
        };
        Self {
            answered_at: first(self.answered_at, other.answered_at),
            downloaded_at: first(self.downloaded_at, other.downloaded_at),
            isolated_at: first(self.isolated_at, other.isolated_at),
            provisioned_at: first(self.provisioned_at, other.provisioned_at),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Notification {
    /// What happened.
    #[serde(rename = "type")]
    pub kind: NotificationType,
    /// Tells notifications of one type apart: a step's id, the reset count of a machine, or the count of overrides.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub key: String,
    /// When it happened.
    pub time: Time,
    /// Why the session failed or ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The score at the time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<String>,
    /// The webhooks that have taken it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub delivered_to: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum NotificationType {
    #[serde(rename = "session.ready")]
    SessionReady,
    #[serde(rename = "session.failed")]
    SessionFailed,
    #[serde(rename = "session.ended")]
    SessionEnded,
    #[serde(rename = "step.passed")]
    StepPassed,
    #[serde(rename = "lab.completed")]
    LabCompleted,
    #[serde(rename = "score.overridden")]
    ScoreOverridden,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Pending,
    Starting,
    Provisioning,
    Ready,
    Stopped,
    Ended,
    Failed,
}

impl fmt::Display for Phase {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Start {
    Cold,
    Warm,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct StageStatus {
    /// On the standard machine: disk, docker, opentofu, providers, images, self-test or setup.
    pub name: String,
    /// Pending, Running, Succeeded or Failed.
    pub state: StageState,
    /// How long the stage took, in milliseconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub millis: Option<i64>,
    /// The end of the log of a stage that failed or ran out of time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum StageState {
    Pending,
    Running,
    Succeeded,
    Failed,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Inventory {
    /// The operating system.
    pub os: String,
    /// The kernel's release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
    /// The Docker engine's version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub docker: Option<String>,
    /// OpenTofu's version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub open_tofu: Option<String>,
    /// The providers in the offline mirror.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub providers: Vec<InstalledProvider>,
    /// The seeded images.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<InstalledImage>,
    /// The versions of the other tools.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tools: BTreeMap<String, String>,
    /// Whether a Persistent disk keeps the whole system. Otherwise it keeps /root and Docker's data.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub whole_disk: bool,
    /// What the guest's agent can do that the first agents could not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub capabilities: Vec<String>,
    /// What stands in for something that the machine asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub substitutes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct InstalledProvider {
    /// The provider's namespace and type.
    pub source: String,
    /// Its version.
    pub version: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct InstalledImage {
    /// The image as the machine names it.
    pub name: String,
    /// What that name meant when it was pulled.
    pub digest: String,
}

/// A time as the API server stores it, so that a status compares equal to itself once read back.
pub fn stored_time(time: Timestamp) -> Time {
    Time(Timestamp::from_second(time.as_second()).unwrap_or(time))
}

impl LabSessionStatus {
    pub fn condition(&self, kind: ConditionType) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == kind.as_str())
    }

    /// Whether the machine's Persistent disk keeps the whole system, and not only /root and Docker's data.
    pub fn is_disk_whole(&self) -> bool {
        self.inventory.as_ref().is_some_and(|inventory| inventory.whole_disk)
    }
}
