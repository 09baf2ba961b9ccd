//! Classes, their rosters and their grades.

use jiff::Timestamp;
use labyard_api::StepKind;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Activity, Passback, Session};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Member {
    /// Any text that identifies the learner.
    #[schema(min_length = 1, max_length = 256, example = "alice@example.com")]
    pub user: String,
    #[schema(max_length = 128)]
    pub name: Option<String>,
    #[schema(max_length = 128)]
    pub group: Option<String>,
}

/// A field that is left out stays as it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ClassRequest {
    /// The name of a Lab in the namespace. It cannot change.
    #[schema(min_length = 1, max_length = 253, example = "iac-drift")]
    pub lab: String,
    /// The whole roster.
    #[schema(max_items = 3000)]
    pub members: Option<Vec<Member>>,
    /// When the machines must be ready. Without it they start now.
    pub starts_at: Option<Timestamp>,
    /// When every session ends.
    pub ends_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RosterRequest {
    /// The whole roster. A user who differs from a present or former member only in capitals is that member.
    #[schema(max_items = 3000)]
    pub members: Vec<Member>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Class {
    pub name: String,
    pub lab: String,
    pub members: Vec<Member>,
    pub starts_at: Option<Timestamp>,
    pub ends_at: Option<Timestamp>,
    pub ended: bool,
}

/// Give either `users` or `all`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ReadmitRequest {
    #[serde(default)]
    #[schema(max_items = 3000)]
    pub users: Vec<String>,
    /// Every member. A class that was ended ahead of its time is opened again.
    #[serde(default)]
    pub all: bool,
    /// With `all`: a new end for the class, which one that has reached its end needs.
    pub ends_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Readmissions {
    pub items: Vec<Readmission>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Readmission {
    pub user: String,
    /// Their live session. Null after an `error`, and for a member whose first session the class has yet to start.
    pub session: Option<String>,
    /// False if they had it already.
    pub is_new: bool,
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct UserRequest {
    /// Compared exactly.
    #[schema(min_length = 1, max_length = 256, example = "alice@example.com")]
    pub user: String,
}

/// What the holder of a member's link has now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Membership {
    pub user: String,
    pub name: Option<String>,
    /// Their live session or else their latest. Null until the class starts one.
    pub session: Option<Session>,
    pub starts_at: Option<Timestamp>,
    pub ends_at: Option<Timestamp>,
    pub ended: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct CourseQuery {
    /// The names of up to 50 classes, with commas between them.
    #[param(example = "monday,tuesday")]
    pub classes: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CourseGrades {
    pub classes: Vec<String>,
    pub learners: Vec<CourseLearner>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct CourseLearner {
    pub user: String,
    pub name: Option<String>,
    pub group: Option<String>,
    /// Over the classes that they are or were in.
    pub passed: usize,
    pub out_of: usize,
    /// One for each class, which is null if they were never in it.
    pub classes: Vec<Option<CourseMarks>>,
    /// The points for their passes, optional steps included, and those of the required steps.
    #[serde(default)]
    pub points: usize,
    #[serde(default)]
    pub max_points: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct CourseMarks {
    pub passed: usize,
    pub out_of: usize,
    /// The points for their passes, optional steps included, and those of the required steps.
    #[serde(default)]
    pub points: usize,
    #[serde(default)]
    pub max_points: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClassGrades {
    pub name: String,
    pub lab: String,
    /// The lab's title.
    pub title: String,
    pub ends_at: Option<Timestamp>,
    /// The lab's steps in order, then removed ones that somebody has a result for.
    pub steps: Vec<ClassStep>,
    /// Members, then former members.
    pub learners: Vec<Learner>,
    pub starts_at: Option<Timestamp>,
    #[serde(default)]
    pub ended: bool,
    /// Whether it was ended ahead of a time that has not come, so that readmitting `all` needs no `endsAt`.
    #[serde(default)]
    pub reopenable: bool,
    /// Left out unless the class is an activity of a learning platform.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub activity: Option<Activity>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ClassStep {
    pub id: String,
    pub title: String,
    /// The lab no longer has this step, so it counts only for those whose session ended while it had.
    pub removed: bool,
    /// check, page or quiz.
    #[serde(default)]
    #[schema(value_type = String)]
    pub kind: StepKind,
    /// What a pass is worth now.
    #[serde(default)]
    pub points: u32,
    /// Whether its points are a bonus.
    #[serde(default)]
    pub optional: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Learner {
    pub user: String,
    pub on_roster: bool,
    /// Their live session or else their latest, with its `steps` left empty. Null until the class starts one.
    pub session: Option<Session>,
    /// Passes among the steps of `outOf`.
    pub passed: usize,
    /// The number, from 1, of the first required step that they have yet to do.
    pub current_step: Option<usize>,
    /// Why they may need help: Machine, Grader, Checks or Time.
    pub stuck: Option<String>,
    /// One for each of the class's steps, merged over all of their sessions.
    pub steps: Vec<Attempts>,
    pub name: Option<String>,
    pub group: Option<String>,
    /// How many required steps carry points: the lab's, as they were when their session ended.
    #[serde(default)]
    pub out_of: usize,
    /// The id of the step that they are stuck on.
    pub stuck_on: Option<String>,
    /// Why their latest check gave no verdict.
    pub broken_check: Option<String>,
    /// Whether the disk of an ended session of theirs is kept.
    #[serde(default)]
    pub has_files: bool,
    /// The points for their passes, optional steps included, and those of the required steps.
    #[serde(default)]
    pub points: usize,
    #[serde(default)]
    pub max_points: usize,
    /// Whether they have passed something, and no required step is left to do.
    #[serde(default)]
    pub finished: bool,
    /// Whether their learning platform has this score. Left out until there is one to send.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passback: Option<Passback>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Attempts {
    /// The step's id.
    pub id: String,
    pub passed: bool,
    /// How many checks gave a verdict.
    pub attempts: i32,
    pub passed_at: Option<Timestamp>,
    /// What the last check expected and found, until the step passes.
    pub message: Option<String>,
    /// Whether `passed` is an instructor's decision.
    #[serde(default)]
    pub overridden: bool,
    /// How often a quiz can still be answered. Left out unless it has a limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tries_left: Option<u32>,
}
