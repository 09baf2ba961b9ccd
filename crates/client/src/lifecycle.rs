//! Decides what extending, stopping, resuming, restarting, resetting and ending write to a session's spec.
//! Nothing here does I/O.

use labyard_api::{Duration, Lab, LabSession, Phase, State, starting};

use crate::change::Change;
use crate::machines::machine_index;
use crate::refusal::Refusal;

/// What a user asks to be done to a session. The operator carries it out once the spec says so.
#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    Extend(Duration),
    Stop,
    Resume,
    Restart,
    /// Restarts the machine with this name, and leaves the others running.
    RestartMachine(String),
    Reset,
    End,
}

impl Edit {
    /// The write that makes this edit. `others` comes from [`crate::Sessions::others_for`].
    ///
    /// The API server has further rules of its own: it refuses to end or reset a protected session, and to stop one
    /// without a persistent disk.
    pub fn change(
        &self,
        session: &LabSession,
        lab: Option<&Lab>,
        others: &[LabSession],
    ) -> Result<Change, Refusal> {
        Ok(match self {
            Self::End => Change::State(State::Ended),
            _ if session.is_ended() => return Err(Refusal::Ended),
            Self::Extend(extra) => Change::Ttl(session.extended_ttl(lab, extra)?),
            Self::Stop => Change::State(State::Stopped),
            Self::Resume => Change::State(State::Running),
            Self::Restart | Self::RestartMachine(_) if session.spec.state == Some(State::Stopped) => {
                return Err(Refusal::Stopped);
            }
            Self::Restart | Self::RestartMachine(_) if has_never_worked(session) => {
                return Err(Refusal::NeverWorked);
            }
            Self::Restart => Change::Restarts(session.spec.restarts.unwrap_or(0).saturating_add(1)),
            Self::RestartMachine(name) => {
                machine_index(session, Some(name))?;
                let restarts = session.spec.machine_restarts.get(name).copied().unwrap_or(0);
                Change::MachineRestarts(name.clone(), restarts.saturating_add(1))
            }
            Self::Reset if session.is_review() => return Err(Refusal::Review),
            Self::Reset => {
                starting::check_reset(session, others)?;
                Change::Resets(session.spec.resets.unwrap_or(0).saturating_add(1))
            }
        })
    }
}

fn has_never_worked(session: &LabSession) -> bool {
    session.phase() == Phase::Failed
        && session.status.as_ref().is_some_and(|status| status.in_use != Some(true))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn session(name: &str, spec: Value, status: Value) -> LabSession {
        from_value(json!({"metadata": {"name": name}, "spec": spec, "status": status})).unwrap()
    }

    fn written(edit: Edit, session: &LabSession, others: &[LabSession]) -> Result<Value, Refusal> {
        Ok(edit.change(session, None, others)?.patch(None)["spec"].take())
    }

    #[test]
    fn each_edit_writes_one_field_and_an_ended_session_can_only_be_ended() {
        let live = session("a", json!({"ttl": "1h", "resets": 2}), json!({}));
        let ended = session("a", json!({"ttl": "1h", "state": "Ended"}), json!({}));
        for (edit, spec) in [
            (Edit::Extend("30m".parse().unwrap()), json!({"ttl": "1h30m"})),
            (Edit::Stop, json!({"state": "Stopped"})),
            (Edit::Resume, json!({"state": "Running"})),
            (Edit::Restart, json!({"restarts": 1})),
            (Edit::Reset, json!({"resets": 3})),
        ] {
            assert_eq!(written(edit.clone(), &live, &[]), Ok(spec));
            assert_eq!(written(edit, &ended, &[]), Err(Refusal::Ended));
        }
        for session in [live, ended] {
            assert_eq!(written(Edit::End, &session, &[]), Ok(json!({"state": "Ended"})));
        }
    }

    #[test]
    fn a_restart_needs_a_guest_that_can_run() {
        let restart = |spec, status| written(Edit::Restart, &session("a", spec, status), &[]);
        assert_eq!(restart(json!({"state": "Stopped"}), json!({})), Err(Refusal::Stopped));
        assert_eq!(restart(json!({}), json!({"phase": "Failed"})), Err(Refusal::NeverWorked));
        assert_eq!(restart(json!({}), json!({"phase": "Failed", "inUse": true})), Ok(json!({"restarts": 1})));
    }

    #[test]
    fn a_restart_of_one_machine_raises_only_its_own_count() {
        let machine = |name| json!({"name": name, "address": "198.18.1.1", "machine": labyard_api::Machine::standard()});
        let spec = json!({"machineRestarts": {"control": 4, "web": 1}});
        let pair = session("a", spec, json!({"machines": [machine("control"), machine("web")]}));
        let restart = |name: &str, session| written(Edit::RestartMachine(name.into()), session, &[]);
        assert_eq!(restart("web", &pair), Ok(json!({"machineRestarts": {"web": 2}})));
        assert!(restart("db", &pair).unwrap_err().to_string().ends_with("the machines are control, web"));
        let new = session("a", json!({}), json!({}));
        assert_eq!(restart("web", &new), Err(Refusal::NoMachinesYet));
    }

    #[test]
    fn a_failed_session_is_not_reset_beside_its_successor() {
        let failed = session("a", json!({}), json!({"phase": "Failed"}));
        let successor = session("b", json!({}), json!({}));
        assert!(matches!(written(Edit::Reset, &failed, &[successor]), Err(Refusal::Superseded(_))));
        assert_eq!(written(Edit::Reset, &failed, &[]), Ok(json!({"resets": 1})));
    }
}
