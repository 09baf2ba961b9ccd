//! The gateway's requests and replies. Their doc comments are the descriptions in `/openapi.json`.

mod classes;
mod machines;
mod passback;
mod previews;
mod results;

use jiff::Timestamp;
use labyard_api::{Phase, StepKind};
use labyard_protocol::{Network, StageState};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

pub use self::classes::*;
pub use self::machines::*;
pub use self::passback::*;
pub use self::previews::*;
pub use self::results::*;

/// Every error, as RFC 9457 describes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    /// Always `about:blank`.
    #[serde(rename = "type")]
    pub kind: String,
    /// The name of the HTTP status.
    pub title: String,
    pub status: u16,
    /// One word for programs to match, such as `NotReady` or `StepLocked`.
    pub reason: String,
    /// What went wrong and what to do, for people.
    pub detail: String,
}

/// In a request's `Prefer` header, asks for a slow reply to come as heartbeats and then a [`LateReply`].
pub const HEARTBEAT: &str = "heartbeat";

/// The reply that a request would have had without heartbeats.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LateReply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    /// Null if it has none.
    pub body: serde_json::Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LabList {
    pub items: Vec<Lab>,
}

/// What a learner may read of a lab. Its scripts are left out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Lab {
    pub name: String,
    pub title: String,
    /// Markdown.
    pub intro: Option<String>,
    pub steps: Vec<LabStep>,
    /// One line of plain text, for lists.
    pub description: Option<String>,
    /// Markdown, for the last page.
    pub finish: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LabStep {
    pub id: String,
    pub title: String,
    /// Markdown.
    pub task: String,
    /// Markdown.
    pub hint: Option<String>,
    /// Its choices are Markdown.
    pub quiz: Option<Quiz>,
    #[serde(flatten)]
    pub rules: StepRules,
}

/// How a step is done, and what it counts for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct StepRules {
    /// check, page or quiz.
    #[schema(value_type = String)]
    pub kind: StepKind,
    /// What a pass is worth. A page is worth nothing.
    pub points: u32,
    /// Whether it locks nothing, and its points are a bonus.
    pub optional: bool,
    /// Whether opening it runs a script in the machine.
    pub has_setup: bool,
    /// The machine that its check and its setup run on, if the lab names one. The default is the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
}

/// Those of every step of a gateway that knows no others.
impl Default for StepRules {
    fn default() -> Self {
        Self { kind: StepKind::Check, points: 1, optional: false, has_setup: false, machine: None }
    }
}

/// A quiz without its answer. The step's task is the question.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Quiz {
    pub choices: Vec<String>,
    /// Whether to pick all that apply, and not just one.
    pub multiple: bool,
    /// How often it can be answered. Null for no limit.
    pub tries: Option<u32>,
}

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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct CheckQuery {
    /// Record nothing, and ignore the order of steps and earlier passes.
    #[serde(default)]
    pub dry_run: bool,
    /// Take the step from this Lab instead of the session's. Needs `dryRun` and the right to exec.
    pub lab: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckRequest {
    /// The numbers of the choices that are picked, from 1.
    #[schema(example = json!([1, 3]))]
    pub choices: Vec<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub enum CheckResult {
    Passed,
    NotYet,
    /// The grader broke or timed out. This is not a wrong answer, and is not counted.
    CouldNotCheck,
}

/// Outside a dry run, a verdict has been stored by the time that this is sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CheckReply {
    /// The step's id.
    pub step: String,
    /// The step's place in the lab, from 1.
    pub number: usize,
    pub title: String,
    /// Outside a dry run, always `Passed` for a step that has passed before, and never for one that an instructor has failed.
    pub result: CheckResult,
    /// Whether `result` is `Passed`.
    pub passed: bool,
    /// Plain text for the learner.
    pub message: String,
    /// Set, with `found`, whenever this run of the grader was not satisfied.
    pub expected: Option<String>,
    pub found: Option<String>,
    /// The end of what the grader printed, in a dry run or when it broke.
    pub output: Option<String>,
    /// How many checks of this step have given a verdict.
    pub attempts: i32,
    /// Points out of the required steps' points, such as `3/8`.
    pub score: Option<String>,
    /// The two numbers of `score`.
    pub points: Option<usize>,
    #[serde(rename = "maxPoints")]
    pub max_points: Option<usize>,
    /// How often a quiz with a limit can still be answered.
    #[serde(rename = "triesLeft")]
    pub tries_left: Option<u32>,
    /// What this run of the grader found, where an earlier pass or an override makes `result` another.
    #[serde(rename = "thisRun", skip_serializing_if = "Option::is_none")]
    pub this_run: Option<CheckResult>,
}

/// Provisioning as the guest reports it at this moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Guest {
    /// The stages in order, then `setup` once it has begun.
    pub stages: Vec<GuestStage>,
    /// Needed while stages download, then Released, then Sealed.
    #[schema(value_type = String)]
    pub network: Network,
    /// Time since the last terminal input, command or check, if there has been any.
    pub idle_seconds: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GuestStage {
    pub name: String,
    /// Pending, Running, Succeeded or Failed.
    #[schema(value_type = String)]
    pub state: StageState,
    /// How long the stage took.
    pub millis: Option<u64>,
    /// Why it failed.
    pub error: Option<String>,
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
pub struct TerminalList {
    /// The one that was last typed in comes first.
    pub items: Vec<Terminal>,
}

/// A shell that runs in the guest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Terminal {
    pub id: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Stage {
    pub name: String,
    /// Pending, Running, Succeeded or Failed.
    #[schema(value_type = String)]
    pub state: labyard_api::StageState,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct LinkQuery {
    /// How long the link lasts, such as `8h`. The default is the setting `links.lifetime`, or for a class's links that long after the class.
    #[param(example = "8h")]
    pub lifetime: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Link {
    /// The page, with the token as its fragment.
    pub url: String,
    /// Also a bearer token for the routes that the page uses.
    pub token: String,
    pub expires_at: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct LanguageQuery {
    /// Language tags, the best first, such as `ja,en`. Where the lab has none of them, its own is used.
    #[serde(default)]
    pub language: String,
}

/// A lab's text in one language. The HTML is sanitised; titles are plain text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LabText {
    pub language: String,
    /// Every language that the lab has, its own first.
    pub languages: Vec<String>,
    /// A line about this translation, such as who or what wrote it.
    pub note: Option<String>,
    pub title: String,
    /// HTML.
    pub intro: Option<String>,
    pub steps: Vec<StepText>,
    /// One line of plain text.
    pub description: Option<String>,
    /// HTML, for the last page.
    pub finish: Option<String>,
    /// The web ports that have a tab from the start.
    #[serde(default)]
    pub ports: Vec<PortText>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PortText {
    pub port: u16,
    pub title: Option<String>,
    /// The machine that has the port, if the lab names one. The default is the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ListeningPorts {
    /// In rising order, and at most 100.
    pub ports: Vec<u16>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StepText {
    pub id: String,
    pub title: String,
    /// HTML.
    pub task: String,
    /// HTML.
    pub hint: Option<String>,
    /// Its choices are HTML.
    pub quiz: Option<Quiz>,
    #[serde(flatten)]
    pub rules: StepRules,
}
