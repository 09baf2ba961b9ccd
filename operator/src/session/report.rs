//! Works out a session's status from what was found, and which changes in it deserve an Event.

use jiff::Timestamp;
use labyard_api::{
    ConditionType, Config, Finding, Lab, LabSession, LabSessionStatus, Machine, Phase, Reason, stored_time,
};

use super::course;
use super::lifetime::Expiry;
use crate::guest::Report;
use crate::machine::{Outcome, diagnose};
use crate::runtime::events::Notice;

pub struct Facts<'a> {
    pub session: &'a LabSession,
    pub lab: Result<Option<&'a Lab>, &'a Finding>,
    pub config: &'a Config,
    pub machine: &'a Outcome,
    /// Why the guest is not to run.
    pub held: Option<(Phase, Finding)>,
    pub now: Timestamp,
}

fn set(
    status: &mut LabSessionStatus,
    kind: ConditionType,
    finding: Finding,
    session: &LabSession,
    now: Timestamp,
) {
    finding.set(&mut status.conditions, kind, session.metadata.generation, now);
}

pub fn ready_reason(status: &LabSessionStatus) -> Option<Reason> {
    Reason::parse(&status.condition(ConditionType::Ready)?.reason)
}

/// The conditions beneath Ready would describe a machine that is not there.
pub fn without_machine(
    status: &mut LabSessionStatus,
    session: &LabSession,
    phase: Phase,
    finding: Finding,
    now: Timestamp,
) {
    status.phase = Some(phase);
    status.conditions.retain(|condition| condition.type_ == ConditionType::Ready.as_str());
    status.ready_guest = None;
    set(status, ConditionType::Ready, finding, session, now);
}

/// For a machine in use that cannot be seen. Its guest may well be running, so it keeps its slot and its proof.
pub fn out_of_sight(status: &mut LabSessionStatus, session: &LabSession, finding: Finding, now: Timestamp) {
    status.phase = Some(Phase::Starting);
    set(status, ConditionType::VMReady, Finding { holds: None, ..finding.clone() }, session, now);
    set(status, ConditionType::Ready, finding, session, now);
}

pub fn name_vm(status: &mut LabSessionStatus, name: &str) {
    status.vm_name = Some(name.to_owned());
    status.service_name = Some(name.to_owned());
}

pub fn begin(status: &mut LabSessionStatus, session: &LabSession, now: Timestamp) {
    status.started_at = Some(stored_time(now));
    without_machine(status, session, Phase::Starting, diagnose::starting(), now);
}

/// What is on an adopted machine is unknown, so it is treated as a learner's work.
pub fn adopt(
    status: &mut LabSessionStatus,
    session: &LabSession,
    name: &str,
    machine: Machine,
    now: Timestamp,
) {
    name_vm(status, name);
    status.machine = Some(machine);
    status.in_use = Some(true);
    begin(status, session, now);
}

/// For a reset. The grades, the lifetime and the resolved machine stay.
pub fn forget_machine(status: &mut LabSessionStatus) {
    (status.vm_name, status.service_name, status.ready_guest, status.disk_uid) = (None, None, None, None);
    (status.start, status.started_at, status.in_use, status.guests_lost, status.inventory) =
        (None, None, None, None, None);
    status.ready_disk = None;
    status.stages.clear();
}

pub fn ended(status: &mut LabSessionStatus, session: &LabSession, finding: Finding, now: Timestamp) {
    without_machine(status, session, Phase::Ended, finding, now);
    status.ended_at.get_or_insert(stored_time(now));
    (status.service_name, status.in_use) = (None, None);
    status.expires_at = status.expires_at.take().filter(|expiry| Some(expiry) <= status.ended_at.as_ref());
    status.stages.clear();
}

pub fn expiry(
    status: &mut LabSessionStatus,
    expiry: Option<Expiry>,
    class_start: Option<Timestamp>,
    class_end: Option<Timestamp>,
) {
    let is_later = |start: &Timestamp| {
        expiry.is_some() && status.ready_at.as_ref().is_some_and(|ready| ready.0 < *start)
    };
    status.ttl_from = class_start.filter(is_later).map(stored_time);
    status.class_ends_at = class_end.map(stored_time);
    status.expires_at = expiry.map(|expiry| stored_time(expiry.at));
}

pub fn with_machine(status: &mut LabSessionStatus, facts: Facts<'_>) {
    let Facts { session, config, machine, now, .. } = facts;
    let instance = machine.instance.as_ref().map(|instance| &instance.uid).filter(|_| facts.held.is_none());
    let is_proven = instance.is_some() && status.ready_guest.as_ref() == instance;
    let is_lost = !is_proven && status.ready_guest.take().is_some() && facts.held.is_none();
    if is_lost {
        status.guests_lost = Some(status.guests_lost.unwrap_or(0).saturating_add(1));
        status.started_at = Some(stored_time(now));
    }
    let guest = machine.guest.as_deref().filter(|_| instance.is_some());
    if !is_proven {
        describe_guest(status, guest, &facts);
    }
    let vm = facts.held.as_ref().map_or_else(|| machine.vm_finding(), |(_, finding)| finding.clone());
    set(status, ConditionType::VMReady, vm, session, now);
    set(status, ConditionType::InSync, in_sync(machine), session, now);
    status
        .conditions
        .iter_mut()
        .for_each(|condition| condition.observed_generation = session.metadata.generation);

    let (phase, finding) = match (facts.held.clone(), shortfall(status, guest, is_proven, &facts)) {
        (Some(held), _) => held,
        (None, None) => (Phase::Ready, ready(status, machine)),
        (None, Some((Phase::Failed, finding))) => (Phase::Failed, finding),
        (None, Some((_, finding)))
            if !is_proven && course::start_deadline(status, config).is_some_and(|due| due <= now) =>
        {
            (Phase::Failed, too_late(finding, status, config))
        }
        // Until the guest is back, its loss is the news.
        (None, Some((phase, finding)))
            if is_lost || ready_reason(status) == Some(Reason::GuestLost) && !finding.reason.is_problem() =>
        {
            (phase, lost(status, machine))
        }
        (None, Some(shortfall)) => shortfall,
    };
    if phase == Phase::Ready {
        status.ready_at.get_or_insert(stored_time(now));
        status.disk_uid = status.disk_uid.take().or_else(|| machine.disk_uid.clone());
        status.ready_disk = machine.disk_uid.clone().or(status.ready_disk.take());
        (status.in_use, status.ready_guest) = (Some(true), instance.cloned());
    }
    status.phase = Some(phase);
    set(status, ConditionType::Ready, finding, session, now);
}

fn describe_guest(status: &mut LabSessionStatus, guest: Option<&Report>, facts: &Facts<'_>) {
    let silent = || Finding::unknown(Reason::Pending, "The guest's agent has not answered yet.");
    let isolation = |guest: &Report| guest.isolation(facts.config.network.allow_unenforced_policies);
    set(
        status,
        ConditionType::Provisioned,
        guest.map_or_else(silent, Report::provisioned),
        facts.session,
        facts.now,
    );
    set(
        status,
        ConditionType::Isolated,
        guest.map_or_else(Report::untested, isolation),
        facts.session,
        facts.now,
    );
    status.stages = guest.map(Report::stage_statuses).unwrap_or_default();
    if let Some(inventory) = guest.and_then(Report::inventory) {
        status.inventory = Some(inventory);
    }
}

/// The first thing, from the outside in, that keeps a learner from typing.
fn shortfall(
    status: &LabSessionStatus,
    guest: Option<&Report>,
    is_proven: bool,
    facts: &Facts<'_>,
) -> Option<(Phase, Finding)> {
    let machine = facts.machine;
    let vm = machine.vm_finding();
    let starting = |finding| Some((Phase::Starting, finding));
    if let Some(obstacle) = &machine.obstacle {
        return starting(obstacle.clone());
    }
    let is_halted = machine.vm.as_ref().and_then(|live| live.vm()).is_none_or(|vm| vm.is_halted);
    if (machine.contact.is_none() || is_halted) && machine.vm.as_ref().is_none_or(|vm| !vm.terminating) {
        let message = "Part of the machine was deleted or stopped by hand, and spec.drift keeps it so. Use the policy Repair.";
        return starting(Finding::no(Reason::Drifted, message));
    }
    if is_proven {
        return match vm.reason {
            Reason::Running => None,
            Reason::Booting => starting(Finding::no(
                Reason::AgentUnreachable,
                "The guest has stopped answering. It may be rebooting or out of memory; if this lasts, stop and resume the session if its disk is persistent, or else reset it.",
            )),
            _ => starting(vm),
        };
    }
    let Some(guest) = guest.filter(|_| !vm.reason.is_problem()) else {
        let is_running = matches!(vm.reason, Reason::Booting | Reason::Running);
        return starting(if is_running { Finding::no(Reason::Booting, "The guest is booting.") } else { vm });
    };
    if let Some(failure) = guest.failure() {
        return Some((Phase::Failed, failure));
    }
    let provisioning = |finding| Some((Phase::Provisioning, finding));
    if let Some(finding) = guest.shortfall(facts.config.network.allow_unenforced_policies) {
        return provisioning(finding);
    }
    match facts.lab {
        // A machine that is in use has had its setup, and does not depend on the Lab any more.
        Err(finding) if status.in_use != Some(true) => return provisioning(finding.clone()),
        Ok(Some(lab)) if !has_used_disk(status, machine) => {
            if let Some(finding) = missing_tool(lab, guest) {
                return Some((Phase::Failed, finding));
            }
            if lab.spec.setup.is_some() && !guest.has_run_setup() {
                return provisioning(Finding::no(Reason::RunningSetup, "The lab's setup script is running."));
            }
        }
        _ => {}
    }
    let unprobed =
        Finding::no(Reason::Provisioning, "The guest is provisioned, and waits for its readiness probe.");
    provisioning(unprobed).filter(|_| vm.holds != Some(true))
}

/// Whether the data disk has been Ready. It holds a learner's work, so nothing added to the Lab since applies to it.
pub fn has_used_disk(status: &LabSessionStatus, machine: &Outcome) -> bool {
    machine.disk_uid.is_some() && [&status.disk_uid, &status.ready_disk].contains(&&machine.disk_uid)
}

pub fn missing_tool(lab: &Lab, guest: &Report) -> Option<Finding> {
    let tool = lab.spec.requires.iter().find(|&&tool| guest.lacks(tool))?;
    let message = format!(
        "The lab needs {tool:?}, and this machine has none. Run it on a real VM: `labyard local up --node vm`, or KubeVirt."
    );
    Some(Finding::no(Reason::MissingTool, message))
}

fn fate_of_files(status: &LabSessionStatus, machine: &Outcome) -> &'static str {
    match &status.disk_uid {
        None => "Its disk was ephemeral, so its files went with it; grades are kept.",
        used if *used == machine.disk_uid && machine.drifted.iter().all(|edit| !edit.is_deleted_disk()) => {
            "Its files are kept."
        }
        Some(_) => "Its disk was deleted, so its files went with it; grades are kept.",
    }
}

fn ready(status: &LabSessionStatus, machine: &Outcome) -> Finding {
    let is_another_disk = status.disk_uid.is_some() && status.disk_uid != machine.disk_uid;
    let history = match status.guests_lost.is_some() || is_another_disk {
        true => format!(" An earlier guest was lost. {}", fate_of_files(status, machine)),
        false => String::new(),
    };
    Finding::yes(Reason::Ready, format!("The machine is ready.{history}"))
}

fn lost(status: &LabSessionStatus, machine: &Outcome) -> Finding {
    let cause = "The guest was lost to a poweroff, a crash or its node, and is being brought back.";
    Finding::no(Reason::GuestLost, format!("{cause} {}", fate_of_files(status, machine)))
}

/// A named cause keeps its reason. Only a start that was merely slow is put down to the deadline.
fn too_late(finding: Finding, status: &LabSessionStatus, config: &Config) -> Finding {
    let gave_up = format!("Not ready after {}. {}", config.start_deadline, finding.message);
    let retry = match status.in_use == Some(true)
        && status.machine.as_ref().is_some_and(Machine::is_persistent)
    {
        true => {
            "stop and resume the session, if it does not come back by itself; a reset would erase its files"
        }
        false => "reset the session",
    };
    let advice = match finding.reason {
        reason if reason.is_problem() => return Finding::no(reason, format!("{gave_up} Then {retry}.")),
        Reason::Starting => "Describe the VM and its virt-launcher pod",
        Reason::Booting => {
            "Its agent never answered: check that guests can reach the operator's download port"
        }
        _ => "Read the stage's log with `labyard status`",
    };
    let message = format!("{gave_up} {advice}, or raise the setting startDeadline; then {retry}.");
    Finding::no(Reason::StartDeadlineExceeded, message)
}

fn in_sync(machine: &Outcome) -> Finding {
    let mut drifted: Vec<String> = machine.drifted.iter().map(ToString::to_string).collect();
    drifted.sort();
    drifted.dedup();
    match (drifted.is_empty(), &machine.obstacle) {
        (true, None) => Finding::yes(Reason::InSync, "The machine's objects are as they should be."),
        (true, Some(obstacle)) => obstacle.clone(),
        (false, _) => {
            let message = format!(
                "Edited by hand: {}. `labyard drift` shows what a repair would undo.",
                drifted.join("; ")
            );
            Finding::no(Reason::Drifted, message)
        }
    }
}

pub fn notices(old: &LabSessionStatus, new: &LabSessionStatus) -> Vec<Notice> {
    let gave_up = new.phase == Some(Phase::Failed) && old.phase != new.phase;
    let notice = |kind: ConditionType| {
        let condition = new.condition(kind)?;
        let reason = Reason::parse(&condition.reason)?;
        let is_new = old.condition(kind).is_none_or(|old| old.reason != condition.reason);
        let is_notable = match kind {
            ConditionType::Ready => {
                let is_milestone = !matches!(new.phase, Some(Phase::Starting | Phase::Provisioning));
                gave_up || is_new && (reason.is_problem() || is_milestone)
            }
            _ => is_new && reason.is_problem() && ready_reason(new) != Some(reason),
        };
        is_notable.then(|| Notice {
            is_warning: reason.is_problem(),
            reason,
            note: condition.message.clone(),
        })
    };
    [ConditionType::Ready, ConditionType::Isolated, ConditionType::InSync]
        .into_iter()
        .filter_map(notice)
        .collect()
}
