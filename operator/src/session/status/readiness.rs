//! The phase and the Ready condition of each machine, and which machine speaks for the session.

use std::cmp::Reverse;

use labyard_api::{Config, Finding, LabSessionStatus, Phase, Reason};
use labyard_machine::boot::{self, Record, State};

use crate::machine::Reconciled;

pub type Readiness = (Phase, Finding);

/// `is_lost` says that its guest has just been lost, and `reason` is the one that it had until now.
pub fn of_machine(
    status: &LabSessionStatus,
    config: &Config,
    hold: Option<&Readiness>,
    Reconciled { observed, assessment, .. }: &Reconciled,
    (is_lost, reason): (bool, Option<Reason>),
) -> Readiness {
    let finding = assessment.state.finding();
    let unless_blocked = |finding| obstacle(observed).unwrap_or(finding);
    let phase = match (&assessment.state, hold) {
        // Programs wait for the phase Stopped, and none of them knows a phase Stopping.
        (State::Stopping, Some((Phase::Stopped, _))) => return (Phase::Pending, unless_blocked(finding)),
        (_, Some(hold)) => return hold.clone(),
        // A restart stays in this phase, so that it keeps its slot.
        (State::Stopping | State::Stopped, None) => {
            let restarting =
                Finding::no(Reason::Restarting, "The guest is shutting down, and then boots again.");
            return (Phase::Starting, unless_blocked(restarting));
        }
        (State::Ready, _) => return (Phase::Ready, ready(&assessment.record, observed)),
        (State::Failed(_), _) => return (Phase::Failed, finding),
        (State::Overdue(_), _) => return (Phase::Failed, too_late(finding, status, config)),
        (State::Provisioning(_) | State::Waiting | State::SettingUp | State::AwaitingProbe, _) => {
            Phase::Provisioning
        }
        _ => Phase::Starting,
    };
    // Keep the reason GuestLost until the new instance is ready, or has a problem of its own.
    let is_coming_back = reason == Some(Reason::GuestLost) && !finding.reason.is_problem();
    (phase, if is_lost || is_coming_back { lost(&assessment.record, observed) } else { finding })
}

/// The session is Ready when all its machines are, and all have joined. Until then it names the one that holds it up.
pub fn of_session(
    status: &LabSessionStatus,
    hold: Option<&Readiness>,
    machines: &[Reconciled],
    each: &[Readiness],
) -> Option<Readiness> {
    let with_join = machines.iter().zip(each).map(|(machine, own)| match &machine.assessment.rejoin {
        Some(state @ State::Failed(_)) if own.0 == Phase::Ready => {
            (machine, (Phase::Failed, state.finding()))
        }
        Some(state) if own.0 == Phase::Ready => (machine, (Phase::Provisioning, state.finding())),
        _ => (machine, own.clone()),
    });
    let (index, (_, (phase, finding))) =
        with_join.enumerate().min_by_key(|(_, (machine, readiness))| Reverse(blame(machine, readiness)))?;
    if phase == Phase::Ready && machines.len() > 1 {
        let history = machines.iter().enumerate().filter_map(|(index, machine)| {
            let history = history(&machine.assessment.record, &machine.observed)?;
            Some(format!(" {}", named(status, index, Finding::yes(Reason::Ready, history)).message))
        });
        let message = format!("The machines are ready.{}", history.collect::<String>());
        return Some((phase, Finding::yes(Reason::Ready, message)));
    }
    let is_of_all = phase == Phase::Ready || hold.is_some_and(|(_, held)| *held == finding);
    Some((phase, if is_of_all { finding } else { named(status, index, finding) }))
}

/// How likely a machine is to be the cause. One that hears nothing may only be suffering from another's trouble, and
/// among those the one that hears the fewest is cut off.
fn blame(machine: &Reconciled, (phase, finding): &Readiness) -> (u8, usize) {
    match (phase, finding.reason) {
        (Phase::Ready, _) => (0, 0),
        (Phase::Stopped, _) => (1, 0),
        _ if machine.assessment.state == State::Waiting => (2, 0),
        (_, Reason::PrivateNetworkBlocked | Reason::PacketsTooLarge) => {
            (4, machine.observed.guest.as_ref().map_or(0, |guest| guest.unanswered()))
        }
        (Phase::Failed, _) => (7, 0),
        (_, Reason::GuestLost) => (5, 0),
        (_, reason) if reason.is_problem() => (6, 0),
        _ => (3, 0),
    }
}

/// Says which machine a finding is about, if machines have names.
pub fn named(status: &LabSessionStatus, index: usize, finding: Finding) -> Finding {
    match status.machines.get(index) {
        Some(entry) => Finding { message: format!("Machine {}: {}", entry.name, finding.message), ..finding },
        None => finding,
    }
}

/// What somebody must put right, whatever state the machine is in.
pub fn obstacle(machine: &boot::Observed) -> Option<Finding> {
    machine.obstacle.clone().or(machine.error.clone().filter(|error| error.reason.is_problem()))
}

fn fate_of_files(record: &Record, machine: &boot::Observed) -> &'static str {
    match &record.first_disk {
        None => "Its disk was ephemeral, so its files went with it; grades are kept.",
        used if *used == machine.disk_uid && machine.drifted.iter().all(|edit| !edit.is_deleted_disk()) => {
            match record.is_disk_whole {
                true => "Its files are kept.",
                false => "Its files in /root and Docker's data are kept.",
            }
        }
        Some(_) => "Its disk was deleted, so its files went with it; grades are kept.",
    }
}

fn history(record: &Record, machine: &boot::Observed) -> Option<String> {
    let is_another_disk = record.first_disk.is_some() && record.first_disk != machine.disk_uid;
    (record.guests_lost.is_some() || is_another_disk)
        .then(|| format!("An earlier guest was lost. {}", fate_of_files(record, machine)))
}

fn ready(record: &Record, machine: &boot::Observed) -> Finding {
    let history = history(record, machine).map(|history| format!(" {history}")).unwrap_or_default();
    Finding::yes(Reason::Ready, format!("The machine is ready.{history}"))
}

fn lost(record: &Record, machine: &boot::Observed) -> Finding {
    let cause = "The guest was lost to a poweroff, a crash or its node, and is being brought back.";
    Finding::no(Reason::GuestLost, format!("{cause} {}", fate_of_files(record, machine)))
}

/// A named cause keeps its reason. Only a start that was merely slow is put down to the deadline.
pub fn too_late(finding: Finding, status: &LabSessionStatus, config: &Config) -> Finding {
    let gave_up = format!("Not ready after {}. {}", config.start_deadline, finding.message);
    let retry = match status.in_use == Some(true) {
        true if status.machines.len() > 1 => {
            "restart the machine, if it does not come back by itself; a reset would erase the files of all"
        }
        true if status.is_persistent() => {
            "restart the session, if it does not come back by itself; a reset would erase its files"
        }
        _ => "reset the session",
    };
    let advice = match finding.reason {
        reason if reason.is_problem() => return Finding::no(reason, format!("{gave_up} Then {retry}.")),
        Reason::Starting => "Describe the VM and its virt-launcher pod",
        Reason::Booting => "Its agent never answered: read its console with `labyard status`",
        _ => "Read the stage's log with `labyard status`",
    };
    let message = format!("{gave_up} {advice}, or raise the setting startDeadline; then {retry}.");
    Finding::no(Reason::StartDeadlineExceeded, message)
}
