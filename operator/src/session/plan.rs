//! Decides what becomes of a session: whether it goes on, which VM is its own, and what must be written for that.
//!
//! A VM's name is always stored in the status before the VM is claimed or made, so an operator that dies in between
//! finishes the job and does not start a second. Likewise a VM is deleted only once the stored status has let go of it.

mod ending;
mod model;

use std::sync::Arc;
use std::time::Duration;

use labyard_api::{Finding, LabSession, LabSessionStatus, Machine, Phase, Reason, Start, State, names};
use labyard_machine::objects::{Desired, Holder};
use labyard_machine::observed::{Meta, Vm};
use labyard_machine::resolve::{ValidMachine, resolve};
use labyard_machine::{Key, problems};

pub use self::model::{Action, Answers, Observed, Plan, Question};
use super::lifetime::{Expiry, Limit};
use super::placement::{self, Placement};
use super::succession::{self, Succession};
use super::{retention, slots, transition};

/// How often a session looks at the earlier one that it waits for.
const SUCCESSION_POLL: Duration = Duration::from_secs(1);
/// How often it looks for its Lab's assets. ConfigMaps are not watched.
const ASSETS_POLL: Duration = Duration::from_secs(2);

/// The session's plan, or the question that must be answered first.
pub fn plan(observed: &Observed<'_>) -> Result<Plan, Question> {
    let (session, now) = (observed.session, observed.moment.now);
    let mut plan = Plan::keep(session);
    observed.result.iter().for_each(|result| result.grades.write_to(&mut plan.status));
    let expiry = observed.timing().expiry(&plan.status);

    if let Some(finding) = ending::cause(observed, expiry, now) {
        ending::end(observed, &mut plan, finding)?;
    } else if let Some(remove_at) = retention::failed_machine_removal(session, observed.config) {
        // A machine that never became ready stays until its deadline, so that its logs can be read.
        plan.actions.extend(vm_key(session, &plan.status).map(Action::StopWatchingGuest));
        plan.is_over = true;
        ending::remove(observed, &mut plan, remove_at);
    } else {
        if session.is_reset_pending() {
            transition::forget_machine(&mut plan.status);
        }
        place(observed, &mut plan)?;
        let is_shown = |expiry: &Expiry| observed.timing().expiry_in_warning() == Some(expiry.at);
        plan.actions.extend(
            expiry.filter(is_shown).filter(|expiry| observed.warned != Some(expiry.at)).map(Action::Warn),
        );
        if session.spec.state != Some(State::Stopped) {
            if expiry.is_some_and(|expiry| expiry.limit == Limit::IdleStop && expiry.at <= now) {
                plan.actions.push(Action::StopIdle);
            } else if names::annotation(&session.metadata, names::STOPPED_IDLE).is_some() {
                plan.actions.push(Action::ForgetIdleStop);
            }
        }
        if plan.status.phase == Some(Phase::Failed) && plan.machines.is_empty() && observed.vms.is_empty() {
            // It failed before it had a machine, and carries on if its Lab is mended in time.
            ending::remove(observed, &mut plan, now);
        }
    }
    Ok(plan)
}

/// Takes over from the learner's earlier sessions. The machine is started by the next reconcile, once that is stored.
fn succeed(observed: &Observed<'_>, plan: &mut Plan) -> Result<(), Question> {
    let (session, now) = (observed.session, observed.moment.now);
    let relatives = observed.answers.relatives.as_ref().ok_or(Question::Relatives)?;
    let finding = match succession::take_over(
        session,
        observed.lab.ok().flatten(),
        &mut plan.status,
        &observed.disks.kept,
        relatives,
    ) {
        Succession::Wait(finding) => {
            plan.recheck_at = Some(now + SUCCESSION_POLL);
            finding
        }
        Succession::Done(disk) => {
            plan.actions.extend(disk.map(Action::KeepDisk));
            Finding::no(Reason::Pending, "Taking over from the learner's earlier session.")
        }
    };
    transition::without_machine(&mut plan.status, session, Phase::Pending, finding, now);
    Ok(())
}

/// Gives the session its VM: the one that it has, an earlier one of its own, a spare, or a new one.
fn place(observed: &Observed<'_>, plan: &mut Plan) -> Result<(), Question> {
    let (session, now, holder) = (observed.session, observed.moment.now, Holder::session(observed.session));
    let has_history = plan.status.observed_resets.is_some();
    if has_history || observed.has_kubevirt {
        plan.status.observed_resets = Some(session.spec.resets.unwrap_or(0));
    }
    if !observed.has_kubevirt {
        transition::without_kubevirt(&mut plan.status, session, now);
        return Ok(());
    }

    if session.predecessor().is_some() && !plan.status.has_earlier_passes && plan.status.vm_name.is_none() {
        return succeed(observed, plan);
    }
    // A reset can come between taking a disk over and making its VM.
    let is_unwanted =
        |disk: &&Arc<Meta>| session.is_observed() && Some(&disk.key.name) != plan.status.vm_name.as_ref();
    let unwanted: Vec<_> = observed.disks.kept.iter().filter(is_unwanted).cloned().collect();
    plan.actions.extend(unwanted.into_iter().map(Action::DeleteDisk));

    let mut placement = match vm_key(session, &plan.status) {
        None => Placement::Choose,
        Some(key) if observed.vms.iter().any(|vm| vm.meta.key == key) => Placement::Keep,
        Some(key) => {
            let named = observed.answers.named_vm.as_ref().ok_or(Question::NamedVm(key))?;
            placement::of_named_vm(&holder, &plan.status, named.as_ref())
        }
    };
    let mut has_begun = false;
    if matches!(placement, Placement::Choose) {
        plan.status.vm_name = None;
        let candidates = observed.answers.earlier_vms.as_ref().ok_or(Question::EarlierVms)?;
        if let Some((vm, machine)) = placement::earlier_vm(&holder, &plan.status, has_history, candidates) {
            transition::adopt(&mut plan.status, session, &vm.meta.key.name, machine, now);
            has_begun = true;
            placement =
                if vm.meta.is_owned_by(&holder.uid) { Placement::Keep } else { Placement::Claim(vm.clone()) };
        }
    }

    // Stopping an ephemeral guest would destroy its files, so it does not happen even if the schema let it through.
    let can_stop =
        plan.status.vm_name.is_none() || plan.status.machine.as_ref().is_some_and(Machine::is_persistent);
    if session.spec.state == Some(State::Stopped) && can_stop {
        let message = match session.is_stopped_idle() {
            true => "The session was idle, so it is stopped and its disk is kept. Its link wakes it.",
            false => "The session is stopped and its disk is kept. Resume it to carry on.",
        };
        plan.hold = Some((Phase::Stopped, Finding::no(Reason::Stopped, message)));
    } else if !has_begun && (matches!(placement, Placement::Choose) || !slots::has_started(session)) {
        let spare = begin(observed, &holder, plan)?;
        placement = spare.map_or(placement, Placement::Claim);
        has_begun = plan.hold.is_none();
    }

    // A guest that is stopped, or only now being started, has nothing to restart.
    plan.is_restarting = session.is_restart_pending() && plan.hold.is_none() && !has_begun;
    if !plan.is_restarting {
        plan.status.observed_restarts = session.spec.restarts;
    }

    plan.actions.extend(has_begun.then_some(Action::RecordStart));
    let stored = session.status.as_ref().filter(|_| has_history && !session.is_reset_pending());
    if has_begun || stored.is_some_and(|stored| stored.vm_name == plan.status.vm_name) {
        ending::delete_vms_but(plan.status.vm_name.clone().as_ref(), observed, plan);
    }
    if let Placement::Claim(vm) = placement {
        plan.actions.push(Action::Claim(vm));
    }
    match vm_key(session, &plan.status).zip(plan.status.machine.clone()) {
        Some((key, machine)) => {
            plan.machines.push(Desired { key, machine: ValidMachine::recorded(machine), holder })
        }
        None => {
            let incomplete =
                || (Phase::Failed, problems::invalid("The status is incomplete", &"reset the session"));
            let (phase, finding) = plan.hold.clone().unwrap_or_else(incomplete);
            transition::without_machine(&mut plan.status, session, phase, finding, now);
        }
    }
    Ok(())
}

/// Begins a start or a resume, and returns the spare to claim, if any. If the session must wait, sets `plan.hold`.
fn begin(observed: &Observed<'_>, holder: &Holder, plan: &mut Plan) -> Result<Option<Arc<Vm>>, Question> {
    let machine = match machine_of(observed, &plan.status) {
        Ok(machine) => machine,
        Err(finding) => {
            let phase = if finding.reason == Reason::LabNotFound { Phase::Pending } else { Phase::Failed };
            plan.hold = Some((phase, finding));
            return Ok(None);
        }
    };
    // Without a machine there is no start deadline, so it can wait for as long as the assets take to be applied.
    let assets = observed.lab.ok().flatten().and_then(|lab| lab.spec.assets.as_ref());
    if let Some(blob) =
        assets.filter(|_| plan.status.vm_name.is_none() && !slots::is_waiting(observed.session))
        && let Some(problem) =
            observed.answers.assets.as_ref().ok_or_else(|| Question::Assets(blob.clone()))?
    {
        plan.hold = Some((Phase::Pending, problem.clone()));
        plan.recheck_at = Some(observed.moment.now + ASSETS_POLL);
        return Ok(None);
    }
    if !slots::holds_slot(observed.session, &observed.vms)
        && let Some(wait) = observed.answers.wait.as_ref().ok_or(Question::Wait)?
    {
        plan.hold = Some((Phase::Pending, wait.clone()));
        return Ok(None);
    }
    let mut spare = None;
    if plan.status.vm_name.is_none() {
        spare = observed.answers.spare.as_ref().ok_or_else(|| Question::Spare(machine.clone()))?.as_ref();
        let (start, name) = match spare {
            Some(spare) => (Start::Warm, spare.vm.meta.key.name.clone()),
            None => (Start::Cold, placement::cold_name(holder, &plan.status)),
        };
        // The spare's spelling of the same machine, so that none of its objects needs rewriting.
        let machine = spare.and_then(|spare| spare.machine.as_ref()).unwrap_or(&machine);
        transition::name_vm(&mut plan.status, &name, machine);
        plan.status.start = Some(start);
    }
    transition::begin(&mut plan.status, observed.session, observed.moment.now);
    Ok(spare.map(|spare| spare.vm.clone()))
}

fn machine_of(observed: &Observed<'_>, status: &LabSessionStatus) -> Result<ValidMachine, Finding> {
    // After a reset, a machine that never worked is resolved again, so that mending the Lab helps.
    let is_settled = status.started_at.is_some() || status.ready_at.is_some() || status.in_use == Some(true);
    if let Some(machine) = status.machine.clone().filter(|_| is_settled) {
        return Ok(ValidMachine::recorded(machine));
    }
    resolve(observed.config, observed.lab.map_err(Finding::clone)?, observed.session.spec.machine.as_ref())
        .map_err(|error| problems::unprovisionable(&error))
}

/// The VM that a status names.
pub fn vm_key(session: &LabSession, status: &LabSessionStatus) -> Option<Key> {
    Some(Key::new(session.metadata.namespace.as_deref().unwrap_or_default(), status.vm_name.as_ref()?))
}
