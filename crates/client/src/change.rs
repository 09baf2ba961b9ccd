//! One write to a session, and how to tell that it has been stored. Nothing here does I/O.

use labyard_api::{Duration, LabSession, LabSessionStatus, State, names};
use serde_json::{Value, json};

/// The fields of a status that summarise a result.
const GRADE_FIELDS: [&str; 9] = [
    "steps",
    "score",
    "outOf",
    "weights",
    "brokenCheck",
    "overrides",
    "hasEarlierPasses",
    "endedAt",
    "resultRevision",
];

/// One write to a session.
#[derive(Clone, Debug)]
pub enum Change {
    State(State),
    Ttl(Duration),
    Resets(i32),
    Restarts(i32),
    /// Of the machine with this name.
    MachineRestarts(String, i32),
    /// A status that has been given the grades of the session's result.
    Grades(Box<LabSessionStatus>),
}

impl Change {
    /// The merge patch, which the API server accepts only while the session has this resourceVersion.
    pub(crate) fn patch(&self, version: Option<String>) -> Value {
        let (part, fields) = match self {
            Self::State(state) => ("spec", json!({"state": state})),
            Self::Ttl(ttl) => ("spec", json!({"ttl": ttl})),
            Self::Resets(resets) => ("spec", json!({"resets": resets})),
            Self::Restarts(restarts) => ("spec", json!({"restarts": restarts})),
            Self::MachineRestarts(name, restarts) => ("spec", json!({"machineRestarts": {name: restarts}})),
            Self::Grades(status) => {
                let status = json!(status);
                ("status", GRADE_FIELDS.iter().map(|&field| (field, status[field].clone())).collect())
            }
        };
        let mut patch = json!({"metadata": {"resourceVersion": version}, part: fields});
        // Once somebody has decided on its state, the session is no longer stopped only for being idle.
        if matches!(self, Self::State(_)) {
            patch["metadata"]["annotations"] = json!({names::STOPPED_IDLE: null});
        }
        patch
    }

    /// Whether the session already shows this change. The same change by another caller looks alike, so two
    /// resets or extensions may count as one.
    pub(crate) fn is_in(&self, session: &LabSession) -> bool {
        match self {
            Self::State(state) => session.spec.state == Some(*state),
            Self::Ttl(ttl) => session.spec.ttl.as_ref().is_some_and(|now| now.seconds() >= ttl.seconds()),
            Self::Resets(resets) => session.spec.resets >= Some(*resets),
            Self::Restarts(restarts) => session.spec.restarts >= Some(*restarts),
            Self::MachineRestarts(name, restarts) => {
                session.spec.machine_restarts.get(name) >= Some(restarts)
            }
            Self::Grades(sent) => {
                session.status.as_ref().is_some_and(|stored| stored.result_revision >= sent.result_revision)
            }
        }
    }
}
