//! What a platform is owed for one member, and when it is sent. Nothing here does I/O.
//!
//! The record says which score was taken in, and a new one is owed whenever the member's differs. So no pass has to be
//! seen as it happens, and those that pile up during an outage go as one score.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use labyard_api::PassbackState::{Delivered, Owed, Refused, Superseded};
use labyard_api::{GradeCounts, LabSession, Passback, PlatformReason, Score, stored_time};
use labyard_lti::services::Failure;

const SECOND: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// However long a platform asks for.
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(3600);

/// A session that has a pass or an override.
pub struct Graded {
    pub session: Arc<LabSession>,
    pub counts: GradeCounts,
    pub passback: Option<Passback>,
}

pub struct Standing {
    /// Over all the member's sessions.
    pub score: Score,
    pub finished: bool,
    pub column: String,
    pub is_registered: bool,
    /// The latest, whose result has the record.
    pub holder: Graded,
    pub earlier: Vec<Graded>,
}

pub enum Step<'a> {
    /// Give this session's result this record.
    Record(&'a Graded, Passback),
    /// Store this as the holder's record, and then send its score with its `sent_at`.
    Send(Passback),
    Wait(Timestamp),
    Rest,
}

impl Standing {
    pub fn next(&self, now: Timestamp) -> Step<'_> {
        let sent =
            self.earlier.iter().chain([&self.holder]).filter_map(|it| it.passback.as_ref()?.sent_at.clone());
        let fresh = Passback {
            state: Owed,
            score: self.score.to_string(),
            finished: self.finished,
            covers: self.holder.counts,
            column: self.column.clone(),
            sent_at: sent.max(),
            problem: None,
            failures: None,
            retry_at: None,
        };
        let Some(own) = self.holder.passback.as_ref().filter(|own| self.is_current(own, &fresh)) else {
            return Step::Record(&self.holder, fresh);
        };
        // Otherwise deleting the member's latest session, as retention does, would send the score of an earlier one.
        let is_behind = |it: &&Graded| {
            it.passback.as_ref().is_none_or(|old| (old.state, old.covers) != (Superseded, it.counts))
        };
        if let Some(earlier) = self.earlier.iter().find(is_behind) {
            return Step::Record(earlier, Passback { state: Superseded, covers: earlier.counts, ..fresh });
        }
        if own.state != Owed {
            return Step::Rest;
        }
        let after_last = fresh.sent_at.and_then(|last| last.0.checked_add(SECOND).ok());
        // One from a clock that was ahead is stepped over, and not waited for.
        let soonest = after_last.filter(|&time| time <= now + SECOND);
        match own.retry_at.as_ref().map(|time| time.0).max(soonest) {
            Some(due) if now < due => Step::Wait(due),
            _ => {
                let sent_at = stored_time(after_last.map_or(now, |time| time.max(now)));
                Step::Send(Passback { sent_at: Some(sent_at), ..own.clone() })
            }
        }
    }

    fn is_current(&self, own: &Passback, fresh: &Passback) -> bool {
        let was_unregistered =
            own.problem.as_ref().is_some_and(|it| it.reason == PlatformReason::NotRegistered);
        let is_same =
            (&own.score, own.finished, &own.column) == (&fresh.score, fresh.finished, &fresh.column);
        own.covers == fresh.covers
            && (own.state == Superseded || is_same && !(was_unregistered && self.is_registered))
    }
}

/// The record after an attempt.
pub fn after(attempted: &Passback, outcome: Result<(), Failure>, now: Timestamp) -> Passback {
    let settled =
        Passback { state: Delivered, problem: None, failures: None, retry_at: None, ..attempted.clone() };
    let Err(Failure { problem, retry_after }) = outcome else { return settled };
    if problem.reason.is_final() {
        return Passback { state: Refused, problem: Some(problem), ..settled };
    }
    let failures = attempted.failures.unwrap_or(0).saturating_add(1);
    let asked = retry_after.unwrap_or_default().min(LONGEST_ASKED_PAUSE);
    let pause = (SECOND * (1 << failures.min(16))).min(LONGEST_PAUSE).max(asked);
    let retry_at = Some(stored_time(now + pause));
    Passback { state: Owed, problem: Some(problem), failures: Some(failures), retry_at, ..settled }
}

#[cfg(test)]
mod tests;
