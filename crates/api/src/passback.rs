//! A learner's score on its way back to a learning platform, and the reading of the platform's roster.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{LabClass, LabSession, LabSessionStatus, members, names};

/// The score that a learning platform has, or is owed. Of a member's sessions, the latest with a grade holds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Passback {
    /// Owed, Delivered, Refused (not tried again unasked), or Superseded by a later session's.
    pub state: PassbackState,
    /// The member's score over all their sessions, such as 3/8.
    pub score: String,
    /// Whether they had no required step left to do.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub finished: bool,
    /// How much of this session's result the score takes in.
    pub covers: GradeCounts,
    /// A digest of the grade column's address. A new column is owed the score again.
    pub column: String,
    /// When it was last sent, which is also its timestamp on the platform.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sent_at: Option<Time>,
    /// Why the platform does not have it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<PlatformProblem>,
    /// How many attempts in a row have failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failures: Option<u32>,
    /// When it is tried again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_at: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PassbackState {
    Owed,
    Delivered,
    Refused,
    Superseded,
}

/// One of the two changes with every pass and every override.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct GradeCounts {
    /// Steps that count as passed.
    pub passes: u32,
    /// Overrides, undone ones included.
    pub overrides: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PlatformProblem {
    /// The kind of problem.
    pub reason: PlatformReason,
    /// What the platform or the network said.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PlatformReason {
    Unreachable,
    Throttled,
    Unauthorized,
    AddressNotAllowed,
    PlatformHasLater,
    NotRegistered,
    NoGradeColumn,
    Rejected,
}

/// How the latest reading of an activity's roster went.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RosterStatus {
    /// When the platform was last asked.
    pub asked_at: Time,
    /// Why it gave no roster, or not all of it fits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<PlatformProblem>,
}

impl PlatformReason {
    /// Whether asking again, with nothing changed by anybody, would get the same answer.
    pub fn is_final(self) -> bool {
        matches!(self, Self::NotRegistered | Self::NoGradeColumn | Self::Rejected)
    }
}

impl GradeCounts {
    pub fn of(session: &LabSession) -> Self {
        session.status.as_ref().map(Self::in_status).unwrap_or_default()
    }

    pub fn in_status(status: &LabSessionStatus) -> Self {
        let passes = status.steps.iter().filter(|step| step.passed).count().try_into().unwrap_or(u32::MAX);
        Self { passes, overrides: status.overrides.unwrap_or(0).unsigned_abs() }
    }

    pub fn is_empty(self) -> bool {
        self == Self::default()
    }
}

impl Passback {
    /// Which of a member's sessions holds their passback: the latest that has a pass or an override.
    pub fn holder<'a>(sessions: impl IntoIterator<Item = &'a LabSession>) -> Option<&'a LabSession> {
        members::in_order(sessions).into_iter().rfind(|session| !GradeCounts::of(session).is_empty())
    }
}

impl LabSession {
    /// The summary in its status.
    pub fn passback(&self) -> Option<&Passback> {
        self.status.as_ref()?.passback.as_deref()
    }
}

impl LabClass {
    /// Whether the user was erased from this activity. They are a member again only once they launch it.
    pub fn has_erased(&self, user: &str) -> bool {
        let erased = names::annotation(&self.metadata, names::LTI_ERASED);
        erased.is_some_and(|erased| erased.contains(&names::hash(&[user])))
    }

    /// The value of [`names::LTI_ERASED`] that has this user too, unless it has them or the class is no activity of theirs.
    pub fn erasing(&self, user: &str) -> Option<String> {
        self.spec.lti.as_ref()?.subject(user).filter(|_| !self.has_erased(user))?;
        let others = names::annotation(&self.metadata, names::LTI_ERASED).unwrap_or_default();
        Some(format!("{others} {}", names::hash(&[user])).trim_start().to_owned())
    }
}
