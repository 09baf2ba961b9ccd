//! Whether a session, or one machine of it, can be used now. Nothing here does I/O.

use labyard_api::{LabSession, MachineStatus, Phase, Reason, State};
use labyard_client::Refusal;

use crate::problem::{Error, Result};

/// Whether a learner may use every machine. A change to the spec that leaves the machines alone, such as
/// an extension, does not interrupt that.
pub fn is_ready(session: &LabSession) -> bool {
    is_meant_to_run(session)
        && !session.machines().iter().any(|machine| is_restart_pending(session, machine))
        && session.ready_condition().is_some_and(|condition| condition.status == "True")
}

pub fn not_ready(session: &LabSession) -> Error {
    match session.ready_condition().filter(|condition| condition.status != "True") {
        _ if session.is_ended() => Error::Ended,
        Some(why) => Error::NotReady(format!("the session is not ready ({}): {}", why.reason, why.message)),
        None => Error::NotReady("the session is not ready yet".into()),
    }
}

/// Whether the spec leaves the guests that the status describes running.
fn is_meant_to_run(session: &LabSession) -> bool {
    session.spec.state.unwrap_or_default() == State::Running
        && !session.is_resetting()
        && !session.is_restart_pending()
}

fn is_restart_pending(session: &LabSession, machine: &MachineStatus) -> bool {
    let asked = session.spec.machine_restarts.get(machine.name.as_str());
    asked.is_some_and(|&asked| machine.observed_restarts.unwrap_or(0) < asked)
}

/// One machine of a session.
#[derive(Clone, Copy)]
pub struct Chosen<'a> {
    pub session: &'a LabSession,
    index: usize,
}

impl<'a> Chosen<'a> {
    /// No name means the first, or the only one.
    pub fn named(session: &'a LabSession, name: Option<&str>) -> Result<Self> {
        match labyard_client::machine_index(session, name) {
            Ok(index) => Ok(Self::at(session, index)),
            Err(Refusal::NoSuchMachine(why)) => Err(Error::NoSuchMachine(why.to_string())),
            Err(_) => Err(not_ready(session)),
        }
    }

    pub fn at(session: &'a LabSession, index: usize) -> Self {
        Self { session, index }
    }

    /// `None` for the machine of a lab that names none.
    fn status(self) -> Option<&'a MachineStatus> {
        self.session.machines().get(self.index)
    }

    /// Its name, unless it is the first. So the first is the same machine whether or not a caller names it.
    pub fn other_name(self) -> Option<&'a str> {
        self.status().filter(|_| self.index > 0).map(|machine| machine.name.as_str())
    }

    /// Whether a learner may use it, whatever the others are doing.
    pub fn is_ready(self) -> bool {
        let session = self.session;
        self.status().map_or_else(
            || is_ready(session),
            |machine| {
                is_meant_to_run(session)
                    && !session.is_ended()
                    && !is_restart_pending(session, machine)
                    && machine.phase == Some(Phase::Ready)
            },
        )
    }

    /// Whether its files may be reached: also if its disk's system does not boot, so that they can be saved.
    pub fn is_enterable(self) -> bool {
        let reason = match self.status() {
            Some(machine) => machine.reason.as_deref(),
            None => self.session.ready_condition().map(|ready| ready.reason.as_str()),
        };
        self.is_ready() || reason == Some(Reason::SystemUnbootable.as_str()) && self.session.is_observed()
    }

    pub fn not_ready(self) -> Error {
        let Some(machine) = self.status().filter(|_| !self.session.is_ended()) else {
            return not_ready(self.session);
        };
        let name = &machine.name;
        Error::NotReady(match (&machine.reason, &machine.message) {
            (Some(reason), Some(message)) if machine.phase != Some(Phase::Ready) => {
                format!("the machine {name} is not ready ({reason}): {message}")
            }
            _ => format!("the machine {name} is not ready yet"),
        })
    }

    /// The name of its VM and of the Secret that opens its agent, once it has those.
    pub fn vm_name(self) -> Option<&'a str> {
        match self.status() {
            Some(machine) => machine.vm_name.as_deref(),
            None => self.session.status.as_ref()?.vm_name.as_deref(),
        }
    }

    pub fn service_name(self) -> Option<&'a str> {
        match self.status() {
            Some(machine) => machine.service_name.as_deref(),
            None => self.session.status.as_ref()?.service_name.as_deref(),
        }
    }
}

#[cfg(test)]
pub mod tests {
    use labyard_api::Machine;
    use serde_json::{Value, json};

    use super::*;

    /// A session whose machine `control` is Ready, and whose machine `web` is in this phase.
    pub fn pair(spec: Value, web: &str) -> LabSession {
        let machine = |name, phase| json!({"name": name, "address": "198.18.1.1", "machine": Machine::standard(), "phase": phase, "reason": phase, "message": "why"});
        let status = if web == "Ready" { "True" } else { "False" };
        let ready = json!({"type": "Ready", "status": status, "reason": web, "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let status = json!({"phase": web, "conditions": [ready], "machines": [machine("control", "Ready"), machine("web", web)]});
        serde_json::from_value(
            json!({"metadata": {"name": "ada", "uid": "u"}, "spec": spec, "status": status}),
        )
        .unwrap()
    }

    #[test]
    fn a_machine_is_ready_whatever_the_others_do_and_the_session_only_if_all_are() {
        for (spec, web, expected) in [
            (json!({}), "Ready", [true, true, true]),
            (json!({}), "Starting", [false, true, false]),
            (json!({"machineRestarts": {"web": 1}}), "Ready", [false, true, false]),
            (json!({"machineRestarts": {"control": 1}}), "Ready", [false, false, true]),
            (json!({"machineRestarts": {"gone": 1}}), "Ready", [true, true, true]),
            (json!({"restarts": 1}), "Ready", [false; 3]),
            (json!({"resets": 1}), "Ready", [false; 3]),
            (json!({"state": "Stopped"}), "Ready", [false; 3]),
            (json!({}), "Ended", [false; 3]),
        ] {
            let session = pair(spec.clone(), web);
            let [control, other] = [0, 1].map(|index| Chosen::at(&session, index).is_enterable());
            assert_eq!([is_ready(&session), control, other], expected, "{spec} {web}");
        }
    }

    #[test]
    fn a_refusal_names_the_machine() {
        let session = pair(json!({}), "Starting");
        let web = Chosen::named(&session, Some("web")).unwrap();
        assert_eq!(web.not_ready().to_string(), "the machine web is not ready (Starting): why");
        assert!(matches!(Chosen::named(&session, Some("db")), Err(Error::NoSuchMachine(_))));
        let new = LabSession::new("ada", Default::default());
        assert!(matches!(Chosen::named(&new, Some("web")), Err(Error::NotReady(_))));
    }
}
