//! A session's machines: the flag that chooses one, and which of them holds the session up.

use anyhow::Result;
use labyard_api::{LabSession, LabSessionStatus, MachineName, MachineStatus, Phase, Reason};

use crate::gateway::Target;
use crate::output;

#[derive(clap::Args)]
pub struct Choice {
    /// Which machine, if the lab has several [default: the first]
    #[arg(long, value_name = "NAME")]
    machine: Option<MachineName>,
}

impl Choice {
    pub fn name(&self) -> Option<&str> {
        self.machine.as_ref().map(MachineName::as_str)
    }

    pub fn of<'a>(&'a self, session: &'a str) -> Target<'a> {
        Target { session, machine: self.name() }
    }
}

/// The words that choose this machine in a suggested command.
pub fn flag(machine: Option<&str>) -> String {
    machine.map(|name| format!(" --machine {name}")).unwrap_or_default()
}

/// The machine with this name, or the first. A session of one nameless machine has none.
pub fn find<'a>(session: &'a LabSession, name: Option<&str>) -> Result<Option<&'a MachineStatus>> {
    Ok(session.machines().get(labyard_client::machine_index(session, name)?))
}

/// The machine that keeps the session from being Ready, if one does: the one that the Ready condition names, or else
/// the worst off. Only the operator knows that a Ready machine cannot join again, or which machine is cut off.
pub fn holding_up(session: &LabSession) -> Option<&MachineStatus> {
    if matches!(session.phase(), Phase::Ready | Phase::Stopped | Phase::Ended) {
        return None;
    }
    let named =
        session.ready_condition().and_then(|ready| ready.message.strip_prefix("Machine ")?.split_once(':'));
    if let Some(machine) =
        named.and_then(|(name, _)| session.machines().iter().find(|it| it.name.as_str() == name))
    {
        return Some(machine);
    }
    let unready = session.machines().iter().filter(|machine| machine.phase != Some(Phase::Ready));
    unready.min_by_key(|machine| match reason(machine) {
        Some(Reason::WaitingForMachines) => 3,
        _ if machine.phase == Some(Phase::Failed) => 0,
        Some(reason) if reason.is_problem() => 1,
        _ => 2,
    })
}

pub fn reason(machine: &MachineStatus) -> Option<Reason> {
    Reason::parse(machine.reason.as_deref()?)
}

/// The session's status with this machine in the fields that describe the first.
pub fn status_of(session: &LabSession, machine: Option<&MachineStatus>) -> LabSessionStatus {
    let status = session.status.clone().unwrap_or_default();
    let Some(machine) = machine.cloned() else { return status };
    LabSessionStatus {
        machine: Some(machine.machine),
        vm_name: machine.vm_name,
        stages: machine.stages,
        console: machine.console,
        inventory: machine.inventory,
        ..status
    }
}

/// A row for each machine.
pub fn table(session: &LabSession) -> String {
    let holder = holding_up(session).map(|machine| &machine.name);
    let rows = session.machines().iter().map(|machine| {
        let phase = machine.phase.unwrap_or_default();
        let why = |text: &Option<String>| text.clone().filter(|_| phase != Phase::Ready).unwrap_or_default();
        // The one that holds things up has its message in the conditions.
        let message = if holder == Some(&machine.name) {
            "<- holds the session up".to_owned()
        } else {
            why(&machine.message)
        };
        vec![
            machine.name.to_string(),
            machine.address.to_string(),
            phase.to_string(),
            why(&machine.reason),
            message,
        ]
    });
    output::table(&[], rows)
}

#[cfg(test)]
pub mod tests {
    use labyard_api::Machine;
    use serde_json::json;

    use super::*;

    /// A session that is starting, with machines of these names, phases and reasons.
    pub fn starting(machines: &[[&str; 3]]) -> LabSession {
        let machines = machines.iter().map(|[name, phase, reason]| {
            let stages = json!([{"name": "disk", "state": "Running"}]);
            json!({"name": name, "address": "198.18.1.1", "machine": Machine::standard(), "phase": phase, "reason": reason, "stages": stages})
        });
        let ready = json!({"type": "Ready", "status": "False", "reason": "Provisioning", "message": "why", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let status =
            json!({"phase": "Starting", "conditions": [ready], "machines": Vec::from_iter(machines)});
        serde_json::from_value(json!({"metadata": {"name": "ada"}, "spec": {}, "status": status})).unwrap()
    }

    #[test]
    fn the_machine_that_is_worst_off_holds_the_session_up() {
        let machines = [
            ["ready", "Ready", "Ready"],
            ["waits", "Provisioning", "WaitingForMachines"],
            ["boots", "Starting", "Booting"],
            ["stuck", "Starting", "Unschedulable"],
            ["failed", "Failed", "SetupFailed"],
        ];
        let holder = |count: usize| holding_up(&starting(&machines[..count])).map(|it| it.name.to_string());
        assert_eq!([2, 3, 4, 5].map(|count| holder(count).unwrap()), ["waits", "boots", "stuck", "failed"]);
        assert_eq!(holder(1), None);
    }

    #[test]
    fn the_machine_that_the_operator_names_holds_it_up_even_if_it_is_ready() {
        let mut session =
            starting(&[["web", "Provisioning", "WaitingForMachines"], ["db", "Ready", "Ready"]]);
        session.status.as_mut().unwrap().conditions[0].message = "Machine db: A tool failed: exit 1".into();
        assert_eq!(holding_up(&session).unwrap().name.as_str(), "db");
    }
}
