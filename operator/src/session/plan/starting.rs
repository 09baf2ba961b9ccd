//! Begins a start or a resume, of all of a session's machines or of none.

use std::time::Duration;

use labyard_api::{
    Finding, LabSessionStatus, Machine, MachineName, Phase, Reason, Start, State, stored_time,
};
use labyard_machine::objects::Holder;
use labyard_machine::resolve::{ValidMachine, resolve_all};
use labyard_machine::{problems, recorded};

use super::model::{Observed, Plan, Question};
use crate::session::placement::{self, Placement};
use crate::session::transition::{self, Named};
use crate::session::{slots, status};

/// How often a session looks for its Lab's assets, or for room in a quota. Neither is watched.
const ASSETS_POLL: Duration = Duration::from_secs(2);
const ROOM_POLL: Duration = Duration::from_secs(5);
/// How long a session that has given its machines back leaves the room to others.
const GIVE_WAY: Duration = Duration::from_secs(15);

/// Names a VM for each machine that has none, and says in `placements` which are spares to claim.
/// If the session must wait, sets `plan.hold` instead.
pub fn begin(
    observed: &Observed<'_>,
    holder: &Holder,
    plan: &mut Plan,
    placements: &mut Vec<Placement>,
) -> Result<(), Question> {
    let machines = match machines_of(observed, &plan.status) {
        Ok(machines) => machines,
        Err(finding) => {
            let phase = if finding.reason == Reason::LabNotFound { Phase::Pending } else { Phase::Failed };
            plan.hold = Some((phase, finding));
            return Ok(());
        }
    };
    let mut vm_names: Vec<_> = recorded::machines(&plan.status).map(|entry| entry.vm_name.cloned()).collect();
    vm_names.resize(machines.len(), None);
    let needs_vms = vm_names.contains(&None);
    if must_wait(observed, plan, needs_vms)? {
        return Ok(());
    }

    let mut spares = vec![None; machines.len()];
    if needs_vms {
        let wanted =
            machines.iter().zip(&vm_names).map(|((_, machine), vm)| vm.is_none().then(|| machine.clone()));
        spares
            .clone_from(observed.answers.spares.as_ref().ok_or_else(|| Question::Spares(wanted.collect()))?);
    }
    // A spare that is named for one machine is free until it is claimed, and must not be taken for another too.
    for spare in &mut spares {
        spare.take_if(|spare| vm_names.iter().flatten().any(|name| *name == spare.vm.meta.key.name));
    }
    let mut all = Vec::new();
    for (((name, machine), vm_name), spare) in machines.iter().zip(vm_names).zip(&spares) {
        let (start, vm_name) = match (vm_name, spare) {
            (Some(vm_name), _) => (None, vm_name),
            (None, Some(spare)) => (Some(Start::Warm), spare.vm.meta.key.name.clone()),
            (None, None) => (Some(Start::Cold), placement::cold_name(holder, &plan.status, name.as_ref())),
        };
        // The spare's spelling of the same machine, so that none of its objects needs rewriting.
        let machine =
            Machine::clone(spare.as_ref().and_then(|spare| spare.machine.as_ref()).unwrap_or(machine));
        all.push(Named { name: name.clone(), machine, vm_name, start });
    }

    // One machine can wait for its quota without keeping anything from others.
    if all.len() > 1 {
        let asked =
            || Question::Room(all.iter().map(|it| (it.vm_name.clone(), it.machine.clone())).collect());
        if let Some(lack) = observed.answers.room.as_ref().ok_or_else(asked)? {
            plan.hold = Some((Phase::Pending, lack.finding.clone()));
            plan.recheck_at = Some(observed.moment.now + ROOM_POLL);
            return Ok(());
        }
    }
    if needs_vms {
        transition::name_vms(&mut plan.status, &all);
    }
    placements.resize_with(spares.len(), || Placement::Choose);
    for (placement, spare) in placements.iter_mut().zip(spares) {
        if let Some(spare) = spare {
            *placement = Placement::Claim(spare.vm);
        }
    }
    transition::begin(&mut plan.status, observed.session, observed.moment.now);
    Ok(())
}

fn must_wait(observed: &Observed<'_>, plan: &mut Plan, needs_vms: bool) -> Result<bool, Question> {
    let (session, now) = (observed.session, observed.moment.now);
    let has_given_back = !plan.status.machines.is_empty()
        && session.phase() == Phase::Pending
        && status::ready_reason(&plan.status) == Some(Reason::QuotaExceeded);
    let until = plan.status.started_at.as_ref().filter(|_| has_given_back).map(|time| time.0 + GIVE_WAY);
    if let Some((until, ready)) = until.filter(|&until| now < until).zip(session.ready_condition()) {
        plan.hold = Some((Phase::Pending, Finding::no(Reason::QuotaExceeded, &ready.message)));
        plan.recheck_at = Some(until);
        return Ok(true);
    }
    // Without a machine there is no start deadline, so it can wait for as long as the assets take to be applied.
    let assets = observed.lab.ok().flatten().and_then(|lab| lab.spec.assets.as_ref());
    if let Some(blob) = assets.filter(|_| needs_vms && !slots::is_waiting(session))
        && let Some(problem) =
            observed.answers.assets.as_ref().ok_or_else(|| Question::Assets(blob.clone()))?
    {
        plan.hold = Some((Phase::Pending, problem.clone()));
        plan.recheck_at = Some(now + ASSETS_POLL);
    } else if !slots::holds_slot(session, &observed.vms)
        && let Some(wait) = observed.answers.wait.as_ref().ok_or(Question::Wait)?
    {
        plan.hold = Some((Phase::Pending, wait.clone()));
    }
    Ok(plan.hold.is_some())
}

/// If a quota has refused one of several machines after all, as when somebody else took the room, the others must not
/// keep theirs. Unused ones are deleted, and used ones are stopped unless that would lose a learner's work.
pub fn give_back(observed: &Observed<'_>, plan: &mut Plan) {
    let (session, now, status) = (observed.session, observed.moment.now, &mut plan.status);
    let refusal =
        status.machines.iter().find(|entry| entry.reason.as_deref() == Some(Reason::QuotaExceeded.as_str()));
    let Some(refused) = refusal.filter(|_| status.machines.len() > 1 && slots::has_started(session)) else {
        return;
    };
    let in_use = status.in_use == Some(true);
    let has_work =
        status.machines.iter().any(|entry| entry.ready_guest.is_some()) || in_use && !status.is_persistent();
    if has_work || session.spec.state == Some(State::Stopped) && status.is_persistent() {
        return;
    }
    let message = format!(
        "Machine {}: {} The session has given back its other machines, and waits for room for all of them.",
        refused.name,
        refused.message.as_deref().unwrap_or_default()
    );
    if !in_use {
        transition::forget_machines(status);
    }
    status.started_at = Some(stored_time(now));
    plan.hold = Some((Phase::Pending, Finding::no(Reason::QuotaExceeded, message)));
    plan.recheck_at = Some(now + GIVE_WAY);
}

fn machines_of(
    observed: &Observed<'_>,
    status: &LabSessionStatus,
) -> Result<Vec<(Option<MachineName>, ValidMachine)>, Finding> {
    // After a reset, a machine that never worked is resolved again, so that mending the Lab helps.
    let is_settled = status.started_at.is_some() || status.ready_at.is_some() || status.in_use == Some(true);
    let settled = recorded::machines(status).map(|entry| {
        Some((entry.name.cloned(), ValidMachine::recorded(entry.machine.filter(|_| is_settled)?.clone())))
    });
    if let Some(machines) = settled.collect() {
        return Ok(machines);
    }
    resolve_all(
        observed.config,
        observed.lab.map_err(Finding::clone)?,
        observed.session.spec.machine.as_ref(),
    )
    .map_err(|error| problems::unprovisionable(&error))
}
