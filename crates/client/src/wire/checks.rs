//! Checking a step.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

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
