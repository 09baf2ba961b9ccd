//! Starting, listing and extending sessions.

use jiff::Timestamp;
use labyard_api::Phase;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::SessionMachine;

/// Who starts which lab. The other fields apply only if a new session is made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct StartRequest {
    /// The name of a Lab in the namespace.
    #[schema(min_length = 1, max_length = 253, example = "iac-drift")]
    pub lab: String,
    /// Any text that identifies the learner. It is compared exactly.
    #[schema(min_length = 1, max_length = 256, example = "alice@example.com")]
    pub user: String,
    /// How long the session lives once it is ready, at most the lab's `maxTtl`. The default is the lab's `ttl`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(example = "1h30m")]
    pub ttl: Option<String>,
    /// Whether its disk is Persistent. The default is the lab's or the class's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub persistent: Option<bool>,
    /// An open class of this lab that has the user on its roster. A member whose session has ended is readmitted.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(min_length = 1, max_length = 253)]
    pub class: Option<String>,
    /// Your own id for the session, which replies and webhooks repeat.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(max_length = 128)]
    pub reference: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ExtendRequest {
    /// How much time to add, as far as the lab's `maxTtl` and the class's `endsAt` allow.
    #[schema(example = "1h30m")]
    pub duration: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct WaitQuery {
    /// Hold the reply for up to this many seconds, until the session is ready or cannot become so.
    #[param(maximum = 900)]
    pub wait: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    /// Only sessions of this lab.
    pub lab: Option<String>,
    /// Only sessions of this user.
    pub user: Option<String>,
    /// Only sessions of this class.
    pub class: Option<String>,
    /// Only sessions in this phase. A page can then be short or empty and still have a `next`.
    #[param(value_type = Option<String>, example = "Ready")]
    pub phase: Option<Phase>,
    /// The `next` of the previous page.
    pub page: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SessionList {
    pub items: Vec<Session>,
    /// Set when there are more sessions; pass it as `page`.
    pub next: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Session {
    pub name: String,
    pub lab: Option<String>,
    pub user: Option<String>,
    /// Pending, Starting, Provisioning, Ready, Stopped, Ended or Failed.
    #[schema(value_type = String)]
    pub phase: Phase,
    /// Whether terminals, commands and checks can be used now, on every machine.
    pub ready: bool,
    /// The reason of the Ready condition, such as `Provisioning` or `QuotaExceeded`.
    pub reason: Option<String>,
    /// The same for people, with what to do.
    pub message: Option<String>,
    pub ready_at: Option<Timestamp>,
    pub expires_at: Option<Timestamp>,
    /// Whether the session has a time limit that its lab and its class allow to be raised.
    pub extendable: bool,
    pub machine: MachineState,
    /// Points out of the required steps' points, such as `3/8`. A bonus can make the first the greater.
    pub score: Option<String>,
    /// The lab's steps in order, then the results of any that it no longer has.
    pub steps: Vec<StepProgress>,
    /// The two numbers of `score`.
    pub points: Option<usize>,
    pub max_points: Option<usize>,
    pub class: Option<String>,
    /// As it was given at the start.
    pub reference: Option<String>,
    /// The ended session whose disk this one shows. Such a session is never graded.
    pub reviews: Option<String>,
    pub created_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    /// Until when the ended session's disk is kept.
    pub disk_kept_until: Option<Timestamp>,
    /// Whether it was stopped for being idle, so that its learner's link may resume it.
    #[serde(default)]
    pub wakeable: bool,
    /// Whether it is only stopped at `expiresAt`, for being idle.
    #[serde(default)]
    pub expiry_stops: bool,
    /// Why it is not `extendable`: Ended, ClassEnds, Unlimited or AtCap.
    pub not_extendable: Option<String>,
    /// Changes with each edit of its Lab, whose text is then worth reading again. A class's rows leave it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lab_version: Option<String>,
    /// When its `ttl` or its class ends it, however busy it is. An earlier `expiresAt` is the idle deadline, which use moves on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ends_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle_timeout_seconds: Option<u64>,
    /// How much time extensions can still add, if it is `extendable` and that has a limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extendable_seconds: Option<u64>,
    /// Each machine, if its lab names them. `machine` describes the first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub machines: Vec<SessionMachine>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct StepProgress {
    pub id: String,
    /// Null if the lab no longer has this step.
    pub title: Option<String>,
    /// Whether an earlier step has to pass before this one can be checked.
    pub locked: bool,
    /// Whether the step has ever passed.
    pub passed: bool,
    /// How many checks gave a verdict.
    pub attempts: i32,
    pub passed_at: Option<Timestamp>,
    /// What the last check expected and found, until the step passes.
    pub message: Option<String>,
    /// Whether `passed` is an instructor's decision, which no check changes.
    #[serde(default)]
    pub overridden: bool,
    /// How often a quiz with a limit can still be answered. At 0 it locks nothing.
    pub tries_left: Option<u32>,
    /// Whether its last check was of files that the machine has lost since, as in a reset.
    #[serde(default)]
    pub predates_disk: bool,
}

/// What a page needs to know of a session's machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct MachineState {
    /// Whether its files outlive a stop or a lost guest.
    pub persistent: bool,
    /// How many times the session has been reset.
    pub resets: i32,
    /// How many times its guest has been lost since the last reset.
    pub guests_lost: i32,
    /// Whether `reason` is something that somebody may have to put right.
    pub troubled: bool,
    /// The provisioning stages and the lab's setup, once the guest reports them.
    pub stages: Vec<Stage>,
    /// Whether its VM was running when it was last seen, even if the guest never answered.
    #[serde(default)]
    pub running: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Stage {
    pub name: String,
    /// Pending, Running, Succeeded or Failed.
    #[schema(value_type = String)]
    pub state: labyard_api::StageState,
}
