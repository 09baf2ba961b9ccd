//! Whether a learning platform has the score that a row shows.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Row;
use crate::{GradeCounts, LabClass, LabSession, Passback, PassbackState, PlatformReason, Score};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Delivery {
    pub state: PassbackState,
    pub sent_at: Option<Timestamp>,
    pub retry_at: Option<Timestamp>,
    pub reason: Option<PlatformReason>,
    pub message: Option<String>,
}

impl Delivery {
    pub(super) fn of(row: &Row, sessions: &[&LabSession], class: Option<&LabClass>) -> Option<Self> {
        let is_activity = class.is_some_and(|class| class.spec.lti.is_some());
        if !is_activity && sessions.iter().all(|session| session.passback().is_none()) {
            return None;
        }
        let holder = Passback::holder(sessions.iter().copied())?;
        let is_current = |passback: &&Passback| {
            passback.covers == GradeCounts::of(holder)
                && (passback.state == PassbackState::Superseded
                    || passback.score == row.platform_score().to_string())
        };
        let Some(passback) = holder.passback().filter(is_current) else {
            let state = PassbackState::Owed;
            return Some(Self { state, sent_at: None, retry_at: None, reason: None, message: None });
        };
        let [sent_at, retry_at] =
            [&passback.sent_at, &passback.retry_at].map(|time| time.as_ref().map(|time| time.0));
        let (reason, message) =
            passback.problem.clone().map(|problem| (problem.reason, problem.message)).unzip();
        Some(Self { state: passback.state, sent_at, retry_at, reason, message })
    }
}

impl Row {
    /// A platform takes no score that is out of nothing, so a lab without points counts as one point for finishing it.
    pub fn platform_score(&self) -> Score {
        match self.max_points {
            0 => Score { points: self.finished.into(), max_points: 1 },
            max_points => Score { points: self.points, max_points },
        }
    }
}
