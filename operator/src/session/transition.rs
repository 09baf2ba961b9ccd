//! The edits of a status that mark a turn in a session's life.

use jiff::Timestamp;
use labyard_api::{
    ConditionType, Finding, LabSession, LabSessionStatus, Machine, MachineName, Phase, Start, Timeline,
    stored_time,
};
use labyard_machine::{kubevirt, problems};

use super::{entries, slots};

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
    entries::edit_each(status, |_, entry| *entry.ready_guest = None);
    describe_all(status, Some((phase, &ready)));
    status.private_network.iter_mut().for_each(|network| network.joined = false);
    ready.set(&mut status.conditions, ConditionType::Ready, session.metadata.generation, now);
}

fn describe_all(status: &mut LabSessionStatus, state: Option<(Phase, &Finding)>) {
    for entry in &mut status.machines {
        (entry.phase, entry.ready_since) = (state.map(|(phase, _)| phase), None);
        (entry.reason, entry.message) =
            state.map(|(_, finding)| (finding.reason.as_str().to_owned(), finding.message.clone())).unzip();
    }
}

/// It may be only the watch that failed, so a machine in use keeps its slot and its `readyGuest`, and is not halted later.
pub fn without_kubevirt(status: &mut LabSessionStatus, session: &LabSession, now: Timestamp) {
    let (missing, generation) = (problems::kubevirt_missing(), session.metadata.generation);
    if status.in_use != Some(true) || !slots::has_started(session) {
        return without_machine(status, session, Phase::Pending, missing, now);
    }
    status.phase = Some(Phase::Starting);
    describe_all(status, Some((Phase::Starting, &missing)));
    Finding { holds: None, ..missing.clone() }.set(
        &mut status.conditions,
        ConditionType::VMReady,
        generation,
        now,
    );
    missing.set(&mut status.conditions, ConditionType::Ready, generation, now);
}

/// A machine, and the VM that it is to have.
pub struct Named {
    pub name: Option<MachineName>,
    pub machine: Machine,
    pub vm_name: String,
    /// `None` keeps what is recorded.
    pub start: Option<Start>,
}

pub fn name_vms(status: &mut LabSessionStatus, all: &[Named]) {
    entries::set_machines(
        status,
        all.iter().map(|named| (named.name.clone(), named.machine.clone())).collect(),
    );
    entries::edit_each(status, |index, entry| {
        let Some(Named { vm_name, start, .. }) = all.get(index) else { return };
        (*entry.vm_name, *entry.service_name) = (Some(vm_name.clone()), Some(vm_name.clone()));
        *entry.start = start.or(*entry.start);
    });
}

pub fn begin(status: &mut LabSessionStatus, session: &LabSession, now: Timestamp) {
    status.started_at = Some(stored_time(now));
    without_machine(status, session, Phase::Starting, kubevirt::starting(), now);
}

/// What is on an adopted machine is unknown, so it is treated as a learner's work.
pub fn adopt(status: &mut LabSessionStatus, session: &LabSession, all: &[Named], now: Timestamp) {
    name_vms(status, all);
    status.in_use = Some(true);
    begin(status, session, now);
}

/// Names the VMs after the disks that an ended session left, so that they boot as that session's would have on a resume.
pub fn inherit_machines(status: &mut LabSessionStatus, ended: &LabSessionStatus) {
    (status.vm_name, status.machine) = (ended.vm_name.clone(), ended.machine.clone());
    (status.disk_uid, status.ready_disk) = (ended.disk_uid.clone(), ended.ready_disk.clone());
    (status.inventory, status.machines) = (ended.inventory.clone(), ended.machines.clone());
    status.machines.iter_mut().for_each(|entry| entry.observed_restarts = None);
    entries::edit_each(status, |_, entry| {
        (*entry.service_name, *entry.start, *entry.guests_lost) =
            (entry.vm_name.clone(), Some(Start::Cold), None);
    });
    status.in_use = Some(true);
}

/// For a reset. The grades, the lifetime and the resolved machines stay.
pub fn forget_machines(status: &mut LabSessionStatus) {
    entries::edit_each(status, |_, entry| {
        (*entry.vm_name, *entry.service_name, *entry.ready_guest, *entry.start) = (None, None, None, None);
        (*entry.disk_uid, *entry.ready_disk, *entry.guests_lost) = (None, None, None);
        (*entry.console, *entry.inventory) = (None, None);
        entry.stages.clear();
    });
    describe_all(status, None);
    (status.started_at, status.in_use, status.private_network) = (None, None, None);
    status.timeline = Timeline::default();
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
    entries::edit_each(status, |_, entry| {
        (*entry.service_name, *entry.console) = (None, None);
        entry.stages.clear();
    });
    (status.in_use, status.private_network) = (None, None);
    status.expiry_stops = false;
    status.expires_at = status.expires_at.take().filter(|expiry| Some(expiry) <= status.ended_at.as_ref());
}
