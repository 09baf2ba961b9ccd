//! One write to a session, and how to tell that it has been stored. Nothing here does I/O.

use labyard_api::{Duration, LabSession, LabSessionStatus, State};
use serde_json::{Value, json};

/// One write to a session.
#[derive(Clone, Debug)]
pub enum Change {
    State(State),
    Ttl(Duration),
    Resets(i32),
    Restarts(i32),
    /// A status in which one more check of `step` has been recorded.
    Grade {
        step: String,
        status: Box<LabSessionStatus>,
    },
}

impl Change {
    /// The merge patch, which the API server accepts only while the session has this resourceVersion.
    pub(crate) fn patch(&self, version: Option<String>) -> Value {
        let (part, fields) = match self {
            Self::State(state) => ("spec", json!({"state": state})),
            Self::Ttl(ttl) => ("spec", json!({"ttl": ttl})),
            Self::Resets(resets) => ("spec", json!({"resets": resets})),
            Self::Restarts(restarts) => ("spec", json!({"restarts": restarts})),
            Self::Grade { status, .. } => ("status", json!({"steps": status.steps, "score": status.score})),
        };
        json!({"metadata": {"resourceVersion": version}, part: fields})
    }

    /// Whether the session already shows this change. The same change by another caller looks alike, so two
    /// resets, extensions or attempts may count as one. A failed attempt is never mistaken for a pass.
    pub(crate) fn is_in(&self, session: &LabSession) -> bool {
        match self {
            Self::State(state) => session.spec.state == Some(*state),
            Self::Ttl(ttl) => session.spec.ttl.as_ref().is_some_and(|now| now.seconds() >= ttl.seconds()),
            Self::Resets(resets) => session.spec.resets >= Some(*resets),
            Self::Restarts(restarts) => session.spec.restarts >= Some(*restarts),
            Self::Grade { step, status } => {
                let stored = session.status.as_ref().and_then(|stored| stored.step(step));
                stored.zip(status.step(step)).is_some_and(|(stored, sent)| {
                    stored.attempts >= sent.attempts && (stored.passed || !sent.passed)
                })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::from_value;

    use super::*;

    #[test]
    fn anothers_failed_attempt_is_not_taken_for_a_pass() {
        let status =
            |passed, attempts| json!({"steps": [{"id": "one", "passed": passed, "attempts": attempts}]});
        let pass = Change::Grade { step: "one".into(), status: from_value(status(true, 2)).unwrap() };
        let is_in =
            |status| pass.is_in(&from_value(json!({"metadata": {}, "spec": {}, "status": status})).unwrap());
        assert!(is_in(status(true, 2)) && is_in(status(true, 3)));
        assert!(!is_in(status(false, 2)) && !is_in(status(true, 1)) && !is_in(json!({})));
    }
}
