//! What a status says of its machines: their boot records, their guests' reports, and the conditions that sum them up.

use labyard_api::{ConditionType, Finding, LabSessionStatus, Machine, Phase, Reason, limits, stored_time};
use labyard_machine::boot::{Record, State};
use labyard_machine::guest::Report;
use labyard_machine::recorded;
use labyard_protocol::JOIN;

use super::readiness::{self, Readiness};
use super::ready_reason;
use crate::machine::Reconciled;
use crate::session::entries::{self, Entry};
use crate::session::plan::Observed;
use crate::session::transition;

/// The parts of a status that are its machines' boot records. All share the start deadline.
pub fn boot_records(status: &LabSessionStatus) -> Vec<Record> {
    let ready = status.condition(ConditionType::Ready).filter(|ready| ready.status == "True");
    let first = Record {
        started_at: status.started_at.as_ref().map(|time| time.0),
        has_failed: status.phase == Some(Phase::Failed),
        in_use: status.in_use == Some(true),
        ready_guest: status.ready_guest.clone(),
        ready_since: ready.map(|ready| ready.last_transition_time.0),
        guests_lost: status.guests_lost,
        first_disk: status.disk_uid.clone(),
        ready_disk: status.ready_disk.clone(),
        is_disk_whole: status.is_disk_whole(),
    };
    if status.machines.is_empty() {
        return vec![first];
    }
    let records = status.machines.iter().map(|entry| Record {
        ready_guest: entry.ready_guest.clone(),
        ready_since: entry.ready_since.as_ref().map(|time| time.0),
        guests_lost: entry.guests_lost,
        first_disk: entry.disk_uid.clone(),
        ready_disk: entry.ready_disk.clone(),
        is_disk_whole: entry.inventory.as_ref().is_some_and(|inventory| inventory.whole_disk),
        ..first
    });
    records.collect()
}

/// `machines` are all of the session's.
pub fn describe(
    status: &mut LabSessionStatus,
    observed: &Observed<'_>,
    hold: Option<&Readiness>,
    machines: &[Reconciled],
) {
    let (generation, now, earlier) =
        (observed.session.metadata.generation, observed.moment.now, boot_records(status));
    let records = || machines.iter().map(|machine| &machine.assessment.record);
    let was_ready: Vec<_> = (earlier.iter().zip(records()))
        .map(|(old, new)| old.ready_guest.is_some() && old.ready_guest == new.ready_guest)
        .collect();
    let loses_files = recorded::machines(status).zip(&was_ready).any(|(entry, was_ready)| {
        entry.ready_guest.is_some() && !was_ready && !entry.machine.is_some_and(Machine::is_persistent)
    });
    if loses_files {
        transition::lose_files(status);
    }
    status.started_at = records().filter_map(|record| record.started_at).max().map(stored_time);
    status.in_use = records().any(|record| record.in_use).then_some(true);
    entries::edit_each(status, |index, entry| describe_machine(entry, &machines[index], was_ready[index]));
    if !was_ready[0] {
        // An operator that has restarted hears of every point anew, so the stored times come first.
        let heard = guest_of(&machines[0]).map(|guest| guest.timeline.clone()).unwrap_or_default();
        status.timeline = heard.merged(status.timeline.clone(), status.started_at.as_ref());
    }

    let each = machines.iter().zip(&earlier).enumerate().map(|(index, (machine, earlier))| {
        let reason = match status.machines.get(index) {
            Some(entry) => entry.reason.as_deref().and_then(Reason::parse),
            None => ready_reason(status),
        };
        let is_lost = earlier.guests_lost != machine.assessment.record.guests_lost;
        readiness::of_machine(status, observed.config, hold, machine, (is_lost, reason))
    });
    let each: Vec<_> = each.collect();
    let Some((phase, ready)) = readiness::of_session(status, hold, machines, &each) else { return };
    let conditions = conditions(status, machines, &each, &was_ready);
    for (kind, finding) in conditions.into_iter().chain([(ConditionType::Ready, ready)]) {
        finding.set(&mut status.conditions, kind, generation, now);
    }
    status.conditions.iter_mut().for_each(|condition| condition.observed_generation = generation);
    status.phase = Some(phase);
    if phase == Phase::Ready {
        status.ready_at.get_or_insert(stored_time(now));
    }
    for (entry, (phase, finding)) in status.machines.iter_mut().zip(each) {
        (entry.phase, entry.reason) = (Some(phase), Some(finding.reason.as_str().to_owned()));
        entry.message = Some(finding.message.chars().take(limits::MESSAGE).collect());
        entry.ready_since =
            (phase == Phase::Ready).then(|| entry.ready_since.take().unwrap_or(stored_time(now)));
    }
}

fn is_halted(machine: &Reconciled) -> bool {
    matches!(machine.assessment.state, State::Stopping | State::Stopped)
}

fn guest_of(machine: &Reconciled) -> Option<&Report> {
    machine.observed.live_instance().and(machine.observed.guest.as_deref()).filter(|_| !is_halted(machine))
}

fn describe_machine(entry: Entry<'_>, machine: &Reconciled, was_ready: bool) {
    let (record, guest) = (machine.assessment.record.clone(), guest_of(machine));
    (*entry.ready_guest, *entry.guests_lost) = (record.ready_guest, record.guests_lost);
    (*entry.disk_uid, *entry.ready_disk) = (record.first_disk, record.ready_disk);
    let is_troubled = matches!(machine.assessment.state, State::Stuck(_) | State::Overdue(_));
    let console = machine.observed.console.as_ref().filter(|_| is_troubled);
    *entry.console = console.map(|console| console.last_lines.clone()).filter(|lines| !lines.is_empty());

    let stages = guest.map(Report::stage_statuses).unwrap_or_default();
    if was_ready {
        // Its learner is root, so only how it joins again is taken from it now.
        let stored = entry.stages.iter_mut().find(|stage| stage.name == JOIN);
        if let Some((stored, heard)) = stored.zip(stages.into_iter().find(|stage| stage.name == JOIN)) {
            *stored = heard;
        }
        return;
    }
    *entry.stages = stages;
    let running = guest.and_then(Report::running_stage);
    if let Some(stage) = entry.stages.iter_mut().find(|stage| Some(&*stage.name) == running) {
        stage.log.clone_from(&machine.overdue_log);
    }
    if let Some(inventory) = guest.and_then(Report::inventory) {
        *entry.inventory = Some(inventory);
    }
}

/// Each is that of the machine that is worst off. A guest that has been Ready is not judged again.
fn conditions(
    status: &LabSessionStatus,
    machines: &[Reconciled],
    each: &[Readiness],
    was_ready: &[bool],
) -> Vec<(ConditionType, Finding)> {
    let worst = |kind, finding: &dyn Fn(usize, &Reconciled) -> Option<Finding>| {
        let findings =
            machines.iter().enumerate().filter_map(|(index, it)| Some((index, finding(index, it)?)));
        let (index, worst) =
            findings.min_by_key(|(_, it)| (!it.reason.is_problem(), it.holds == Some(true)))?;
        Some((kind, if worst.holds == Some(true) { worst } else { readiness::named(status, index, worst) }))
    };
    let silent = || Finding::unknown(Reason::Pending, "The guest's agent has not answered yet.");
    let conditions = [
        worst(ConditionType::VMReady, &|index, machine| {
            Some(if is_halted(machine) { each[index].1.clone() } else { machine.assessment.vm_ready.clone() })
        }),
        worst(ConditionType::Provisioned, &|index, machine| {
            (!was_ready[index]).then(|| guest_of(machine).map_or_else(silent, Report::provisioned))
        }),
        worst(ConditionType::Isolated, &|index, machine| {
            (!was_ready[index]).then(|| guest_of(machine).map_or_else(Report::untested, Report::isolated))
        }),
        Some((ConditionType::InSync, in_sync(machines))),
    ];
    conditions.into_iter().flatten().collect()
}

fn in_sync(machines: &[Reconciled]) -> Finding {
    let edits = machines.iter().flat_map(|machine| &machine.observed.drifted);
    let mut drifted: Vec<String> = edits.map(ToString::to_string).collect();
    drifted.sort();
    drifted.dedup();
    match (drifted.is_empty(), machines.iter().find_map(|machine| readiness::obstacle(&machine.observed))) {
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
