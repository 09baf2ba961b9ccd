//! Works out a session's status from its plan and from what became of its machines.

use std::time::Duration;

use jiff::Timestamp;
use labyard_api::{ConditionType, Config, Finding, LabSessionStatus, Machine, Phase, Reason, stored_time};
use labyard_machine::boot::{self, Record, State};
use labyard_machine::guest::Report;

use super::plan::{Observed, Plan};
use super::transition;
use crate::machine::Reconciled;
use crate::notify::outbox;

/// How often a guest that is about to expire is asked about its learner's activity.
const ACTIVITY_POLL: Duration = Duration::from_secs(5);

/// The status to store, and the times at which to look again.
pub fn compute(
    observed: &Observed<'_>,
    plan: Plan,
    machines: &[Reconciled],
) -> (LabSessionStatus, Vec<Option<Timestamp>>) {
    let Plan { mut status, hold, is_restarting, is_over, recheck_at, .. } = plan;
    let mut times: Vec<_> =
        machines.iter().map(|machine| machine.assessment.recheck_at).chain([recheck_at]).collect();
    describe_machines(&mut status, observed, hold, machines);
    if is_restarting && machines.iter().all(|machine| machine.assessment.state == State::Stopped) {
        status.observed_restarts = observed.session.spec.restarts;
        status.started_at = Some(stored_time(observed.moment.now));
    }
    if !is_over {
        let timing = observed.timing();
        let expiry = timing.record(&mut status).map(|expiry| expiry.at);
        let warning = expiry.map(|expiry| timing.warning_time(expiry));
        let is_warning = warning.is_some_and(|warning| warning <= observed.moment.now);
        times.extend([expiry, warning, is_warning.then(|| observed.moment.now + ACTIVITY_POLL)]);
    }
    (finish(status, observed), times)
}

/// The status to store when a request keeps failing before any machine could be reconciled. `status` is as stored.
pub fn after_error(
    observed: &Observed<'_>,
    mut status: LabSessionStatus,
    error: Finding,
) -> LabSessionStatus {
    let Observed { session, config, moment, .. } = observed;
    let is_starting = matches!(status.phase, Some(Phase::Starting | Phase::Provisioning));
    let since = status.started_at.as_ref().map(|time| time.0.max(moment.available_since));
    let deadline = since.and_then(|since| since.checked_add(config.start_deadline.to_std()).ok());
    let (kind, finding) =
        if is_starting && status.in_use != Some(true) && deadline.is_some_and(|due| due <= moment.now) {
            status.phase = Some(Phase::Failed);
            (ConditionType::Ready, too_late(error, &status, config))
        } else if is_starting || *status.phase.get_or_insert_default() == Phase::Pending {
            (ConditionType::Ready, error)
        } else {
            // Why a session is Ready, has failed or has ended is still true.
            (ConditionType::InSync, error)
        };
    finding.set(&mut status.conditions, kind, session.metadata.generation, moment.now);
    // The spec may have an edit that this reconcile did not get to.
    LabSessionStatus { observed_generation: status.observed_generation, ..finish(status, observed) }
}

/// Fills in what follows from the rest of a status, in every write of it.
pub fn finish(mut status: LabSessionStatus, observed: &Observed<'_>) -> LabSessionStatus {
    let (lab, now) = (observed.lab.ok().flatten(), observed.moment.now);
    status.observed_generation = observed.session.metadata.generation;
    status.rescore(lab, observed.session.is_ended() || observed.recorded_end().is_some());
    if let Some(lab) = lab.filter(|_| status.phase != Some(Phase::Ended)) {
        status.lifetime.clone_from(&lab.spec.lifetime);
    }
    let failed_at = status.failed_at.take().unwrap_or(stored_time(now));
    status.failed_at = (status.phase == Some(Phase::Failed)).then_some(failed_at);
    outbox::record(&mut status, observed.session, &observed.config.webhooks, now);
    status
}

/// The part of a status that is its machine's boot record.
pub fn boot_record(status: &LabSessionStatus) -> Record {
    let ready = status.condition(ConditionType::Ready).filter(|ready| ready.status == "True");
    Record {
        started_at: status.started_at.as_ref().map(|time| time.0),
        has_failed: status.phase == Some(Phase::Failed),
        in_use: status.in_use == Some(true),
        ready_guest: status.ready_guest.clone(),
        ready_since: ready.map(|ready| ready.last_transition_time.0),
        guests_lost: status.guests_lost,
        first_disk: status.disk_uid.clone(),
        ready_disk: status.ready_disk.clone(),
        is_disk_whole: status.is_disk_whole(),
    }
}

fn set_boot_record(status: &mut LabSessionStatus, record: Record) {
    status.started_at = record.started_at.map(stored_time);
    status.in_use = record.in_use.then_some(true);
    (status.ready_guest, status.guests_lost) = (record.ready_guest, record.guests_lost);
    (status.disk_uid, status.ready_disk) = (record.first_disk, record.ready_disk);
}

/// The status's fields describe the first machine. The session is Ready when every machine is.
fn describe_machines(
    status: &mut LabSessionStatus,
    observed: &Observed<'_>,
    hold: Option<(Phase, Finding)>,
    machines: &[Reconciled],
) {
    let Some(first) = machines.first() else { return };
    let (generation, now, record) =
        (observed.session.metadata.generation, observed.moment.now, &first.assessment.record);
    let was_ready = status.ready_guest.is_some() && status.ready_guest == record.ready_guest;
    let is_lost = status.guests_lost != record.guests_lost;
    if status.ready_guest.is_some()
        && !was_ready
        && !status.machine.as_ref().is_some_and(Machine::is_persistent)
    {
        transition::lose_files(status);
    }
    set_boot_record(status, record.clone());

    let slowest = machines.iter().find(|machine| machine.assessment.state != State::Ready).unwrap_or(first);
    let (phase, ready) = readiness(status, observed.config, hold.as_ref(), slowest, is_lost);
    let is_halted = matches!(first.assessment.state, State::Stopping | State::Stopped);
    let vm_ready = if is_halted { ready.clone() } else { first.assessment.vm_ready.clone() };
    let mut conditions =
        vec![(ConditionType::VMReady, vm_ready), (ConditionType::InSync, in_sync(&first.observed))];
    let is_troubled = matches!(first.assessment.state, State::Stuck(_) | State::Overdue(_));
    let console = first.observed.console.as_ref().filter(|_| is_troubled);
    status.console = console.map(|console| console.last_lines.clone()).filter(|lines| !lines.is_empty());
    if !was_ready {
        let guest =
            first.observed.live_instance().and(first.observed.guest.as_deref()).filter(|_| !is_halted);
        conditions.extend(describe_guest(status, guest, first.overdue_log.as_ref()));
    }
    for (kind, finding) in conditions.into_iter().chain([(ConditionType::Ready, ready)]) {
        finding.set(&mut status.conditions, kind, generation, now);
    }
    status.conditions.iter_mut().for_each(|condition| condition.observed_generation = generation);
    status.phase = Some(phase);
    if phase == Phase::Ready {
        status.ready_at.get_or_insert(stored_time(now));
    }
}

/// The phase and the Ready condition.
fn readiness(
    status: &LabSessionStatus,
    config: &Config,
    hold: Option<&(Phase, Finding)>,
    Reconciled { observed, assessment, .. }: &Reconciled,
    is_lost: bool,
) -> (Phase, Finding) {
    let finding = assessment.state.finding();
    let unless_blocked = |finding| observed.obstacle.clone().or(lasting_error(observed)).unwrap_or(finding);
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
        (State::Ready, _) => return (Phase::Ready, ready(status, observed)),
        (State::Failed(_), _) => return (Phase::Failed, finding),
        (State::Overdue(_), _) => return (Phase::Failed, too_late(finding, status, config)),
        (State::Provisioning(_) | State::SettingUp | State::AwaitingProbe, _) => Phase::Provisioning,
        _ => Phase::Starting,
    };
    // Keep the reason GuestLost until the new instance is ready, or has a problem of its own.
    let is_coming_back = ready_reason(status) == Some(Reason::GuestLost) && !finding.reason.is_problem();
    (phase, if is_lost || is_coming_back { lost(status, observed) } else { finding })
}

fn describe_guest(
    status: &mut LabSessionStatus,
    guest: Option<&Report>,
    overdue_log: Option<&String>,
) -> [(ConditionType, Finding); 2] {
    status.stages = guest.map(Report::stage_statuses).unwrap_or_default();
    // An operator that has restarted hears of every point anew, so the stored times come first.
    let heard = guest.map(|guest| guest.timeline.clone()).unwrap_or_default();
    status.timeline = heard.merged(status.timeline.clone(), status.started_at.as_ref());
    let running = guest.and_then(Report::running_stage);
    if let Some(stage) = status.stages.iter_mut().find(|stage| Some(&*stage.name) == running) {
        stage.log = overdue_log.cloned();
    }
    if let Some(inventory) = guest.and_then(Report::inventory) {
        status.inventory = Some(inventory);
    }
    let silent = || Finding::unknown(Reason::Pending, "The guest's agent has not answered yet.");
    [
        (ConditionType::Provisioned, guest.map_or_else(silent, Report::provisioned)),
        (ConditionType::Isolated, guest.map_or_else(Report::untested, Report::isolated)),
    ]
}

pub fn ready_reason(status: &LabSessionStatus) -> Option<Reason> {
    Reason::parse(&status.condition(ConditionType::Ready)?.reason)
}

fn lasting_error(machine: &boot::Observed) -> Option<Finding> {
    machine.error.clone().filter(|error| error.reason.is_problem())
}

fn fate_of_files(status: &LabSessionStatus, machine: &boot::Observed) -> &'static str {
    match &status.disk_uid {
        None => "Its disk was ephemeral, so its files went with it; grades are kept.",
        used if *used == machine.disk_uid && machine.drifted.iter().all(|edit| !edit.is_deleted_disk()) => {
            match status.is_disk_whole() {
                true => "Its files are kept.",
                false => "Its files in /root and Docker's data are kept.",
            }
        }
        Some(_) => "Its disk was deleted, so its files went with it; grades are kept.",
    }
}

fn ready(status: &LabSessionStatus, machine: &boot::Observed) -> Finding {
    let is_another_disk = status.disk_uid.is_some() && status.disk_uid != machine.disk_uid;
    let history = match status.guests_lost.is_some() || is_another_disk {
        true => format!(" An earlier guest was lost. {}", fate_of_files(status, machine)),
        false => String::new(),
    };
    Finding::yes(Reason::Ready, format!("The machine is ready.{history}"))
}

fn lost(status: &LabSessionStatus, machine: &boot::Observed) -> Finding {
    let cause = "The guest was lost to a poweroff, a crash or its node, and is being brought back.";
    Finding::no(Reason::GuestLost, format!("{cause} {}", fate_of_files(status, machine)))
}

/// A named cause keeps its reason. Only a start that was merely slow is put down to the deadline.
fn too_late(finding: Finding, status: &LabSessionStatus, config: &Config) -> Finding {
    let gave_up = format!("Not ready after {}. {}", config.start_deadline, finding.message);
    let retry =
        match status.in_use == Some(true) && status.machine.as_ref().is_some_and(Machine::is_persistent) {
            true => "restart the session, if it does not come back by itself; a reset would erase its files",
            false => "reset the session",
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

fn in_sync(machine: &boot::Observed) -> Finding {
    let mut drifted: Vec<String> = machine.drifted.iter().map(ToString::to_string).collect();
    drifted.sort();
    drifted.dedup();
    match (drifted.is_empty(), machine.obstacle.clone().or(lasting_error(machine))) {
        (true, None) => Finding::yes(Reason::InSync, "The machine's objects are as they should be."),
        (true, Some(obstacle)) => obstacle,
        (false, _) => {
            let message = format!(
                "Edited by hand: {}. `labyard drift` shows what a repair would undo.",
                drifted.join("; ")
            );
            Finding::no(Reason::Drifted, message)
        }
    }
}

/// Whether `new` only says how far an untroubled start has got. Writing that is background work.
pub fn is_only_progress(old: &LabSessionStatus, new: &LabSessionStatus) -> bool {
    let is_untroubled = |status: &LabSessionStatus| {
        matches!(status.phase, Some(Phase::Starting | Phase::Provisioning))
            && ready_reason(status).is_some_and(|reason| !reason.is_problem())
    };
    let rest = |status: &LabSessionStatus| {
        (
            status.observed_generation,
            status.observed_resets,
            status.observed_restarts,
            status.vm_name.clone(),
            status.expires_at.clone(),
        )
    };
    old != new && is_untroubled(old) && is_untroubled(new) && rest(old) == rest(new)
}

#[cfg(test)]
mod tests;
