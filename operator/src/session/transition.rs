//! The edits of a status that mark a turn in a session's life.

use jiff::Timestamp;
use labyard_api::{
    ConditionType, Finding, LabSession, LabSessionStatus, Machine, Phase, Start, Timeline, stored_time,
};
use labyard_machine::{kubevirt, problems};

use super::slots;

/// Sets the phase and Ready. The other conditions are dropped, as they would describe a machine that is not there.
pub fn without_machine(
    status: &mut LabSessionStatus,
    session: &LabSession,
    phase: Phase,
    ready: Finding,
    now: Timestamp,
) {
    status.phase = Some(phase);
    status.conditions.retain(|condition| condition.type_ == ConditionType::Ready.as_str());
    status.ready_guest = None;
    ready.set(&mut status.conditions, ConditionType::Ready, session.metadata.generation, now);
}

/// It may be only the watch that failed, so a machine in use keeps its slot and its `readyGuest`, and is not halted later.
pub fn without_kubevirt(status: &mut LabSessionStatus, session: &LabSession, now: Timestamp) {
    let (missing, generation) = (problems::kubevirt_missing(), session.metadata.generation);
    if status.in_use != Some(true) || !slots::has_started(session) {
        return without_machine(status, session, Phase::Pending, missing, now);
    }
    status.phase = Some(Phase::Starting);
    Finding { holds: None, ..missing.clone() }.set(
        &mut status.conditions,
        ConditionType::VMReady,
        generation,
        now,
    );
    missing.set(&mut status.conditions, ConditionType::Ready, generation, now);
}

pub fn name_vm(status: &mut LabSessionStatus, name: &str, machine: &Machine) {
    (status.vm_name, status.service_name) = (Some(name.to_owned()), Some(name.to_owned()));
    status.machine = Some(machine.clone());
}

pub fn begin(status: &mut LabSessionStatus, session: &LabSession, now: Timestamp) {
    status.started_at = Some(stored_time(now));
    without_machine(status, session, Phase::Starting, kubevirt::starting(), now);
}

/// What is on an adopted machine is unknown, so it is treated as a learner's work.
pub fn adopt(
    status: &mut LabSessionStatus,
    session: &LabSession,
    name: &str,
    machine: &Machine,
    now: Timestamp,
) {
    name_vm(status, name, machine);
    status.in_use = Some(true);
    begin(status, session, now);
}

/// Names the VM after the disk that an ended session left, so that it boots as that session's would have on a resume.
pub fn inherit_machine(status: &mut LabSessionStatus, ended: &LabSessionStatus) {
    (status.vm_name, status.service_name) = (ended.vm_name.clone(), ended.vm_name.clone());
    (status.machine, status.inventory) = (ended.machine.clone(), ended.inventory.clone());
    (status.disk_uid, status.ready_disk) = (ended.disk_uid.clone(), ended.ready_disk.clone());
    (status.start, status.in_use) = (Some(Start::Cold), Some(true));
}

/// For a reset. The grades, the lifetime and the resolved machine stay.
pub fn forget_machine(status: &mut LabSessionStatus) {
    (status.vm_name, status.service_name, status.ready_guest, status.disk_uid) = (None, None, None, None);
    (status.start, status.started_at, status.in_use, status.guests_lost, status.inventory) =
        (None, None, None, None, None);
    (status.ready_disk, status.console, status.timeline) = (None, None, Timeline::default());
    status.stages.clear();
    lose_files(status);
}

/// The verdicts so far are about files that are gone, which the learner's page has to say.
pub fn lose_files(status: &mut LabSessionStatus) {
    let checked = status.steps.iter().filter(|step| step.attempts > 0);
    status.attempts_on_earlier_disks = checked.map(|step| (step.id.clone(), step.attempts)).collect();
}

pub fn end(status: &mut LabSessionStatus, session: &LabSession, finding: Finding, now: Timestamp) {
    without_machine(status, session, Phase::Ended, finding, now);
    status.ended_at.get_or_insert(stored_time(now));
    (status.service_name, status.in_use, status.console) = (None, None, None);
    status.expiry_stops = false;
    status.expires_at = status.expires_at.take().filter(|expiry| Some(expiry) <= status.ended_at.as_ref());
    status.stages.clear();
}
