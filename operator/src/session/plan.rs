//! Decides what becomes of a session: whether it goes on, which VMs are its own, and what must be written for that.
//!
//! A VM's name is always stored in the status before the VM is claimed or made, so an operator that dies in between
//! finishes the job and does not start a second. Likewise a VM is deleted only once the stored status has let go of it.

mod ending;
mod model;
mod starting;

use std::sync::Arc;
use std::time::Duration;

use labyard_api::{Finding, LabSessionStatus, MachineName, Phase, Reason, State, names};
use labyard_machine::objects::Holder;
use labyard_machine::observed::Meta;
use labyard_machine::{Key, problems, recorded};

pub use self::model::{Action, Answers, Observed, Plan, Question};
use super::lifetime::{Expiry, Limit};
use super::placement::{self, Placement};
use super::succession::{self, Succession};
use super::{entries, retention, slots, transition};

/// How often a session looks at the earlier one that it waits for.
const SUCCESSION_POLL: Duration = Duration::from_secs(1);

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
        plan.actions.extend(recorded::vms(session).map(Action::StopWatchingGuest));
        plan.is_over = true;
        ending::remove(observed, &mut plan, remove_at);
    } else {
        if session.is_reset_pending() {
            transition::forget_machines(&mut plan.status);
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
        Succession::Done(disks) => {
            plan.actions.extend(disks.into_iter().map(Action::KeepDisk));
            Finding::no(Reason::Pending, "Taking over from the learner's earlier session.")
        }
    };
    transition::without_machine(&mut plan.status, session, Phase::Pending, finding, now);
    Ok(())
}

/// Gives each of the session's machines its VM: the one that it has, an earlier one of its own, a spare, or a new one.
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
    let is_unwanted = |disk: &&Arc<Meta>| {
        session.is_observed() && !recorded::vm_names(&plan.status).any(|name| *name == disk.key.name)
    };
    let unwanted: Vec<_> = observed.disks.kept.iter().filter(is_unwanted).cloned().collect();
    plan.actions.extend(unwanted.into_iter().map(Action::DeleteDisk));

    starting::give_back(observed, plan);
    let mut placements = placements(observed, &holder, &mut plan.status)?;
    let mut has_begun = false;
    if placements.iter().all(|placement| *placement == Placement::Choose) {
        let candidates = observed.answers.earlier_vms.as_ref().ok_or(Question::EarlierVms)?;
        let of_lab = |wanted: &MachineName| {
            let all =
                observed.config.machines_for(observed.lab.ok().flatten(), session.spec.machine.as_ref());
            all.into_iter().find(|(name, _)| name.as_ref() == Some(wanted)).map(|(_, machine)| machine)
        };
        if let Some(found) = placement::earlier_vms(&holder, &plan.status, has_history, candidates, of_lab) {
            let (named, how): (Vec<_>, Vec<_>) = found.into_iter().unzip();
            transition::adopt(&mut plan.status, session, &named, now);
            (placements, has_begun) = (how, true);
        }
    }

    // Stopping an ephemeral guest would destroy its files, so it does not happen even if the schema let it through.
    let is_unplaced = placements.contains(&Placement::Choose);
    if session.spec.state == Some(State::Stopped) && (is_unplaced || plan.status.is_persistent()) {
        let message = match session.is_stopped_idle() {
            true => "The session was idle, so it is stopped and its disk is kept. Its link wakes it.",
            false => "The session is stopped and its disk is kept. Resume it to carry on.",
        };
        plan.hold = Some((Phase::Stopped, Finding::no(Reason::Stopped, message)));
    } else if plan.hold.is_none() && !has_begun && (is_unplaced || !slots::has_started(session)) {
        starting::begin(observed, &holder, plan, &mut placements)?;
        has_begun = plan.hold.is_none();
    }
    // It has lost a spare to another session and must wait now, which it does with no machine at all.
    let is_partial = plan.hold.is_some() && is_unplaced && recorded::vm_names(&plan.status).next().is_some();
    if is_partial && plan.status.in_use != Some(true) {
        transition::forget_machines(&mut plan.status);
    }
    // A guest that is stopped, or only now being started, has nothing to restart.
    restart(observed, plan, plan.hold.is_none() && !has_begun);

    plan.actions.extend(has_begun.then_some(Action::RecordStart));
    let stored = session.status.as_ref().filter(|_| has_history && !session.is_reset_pending());
    if has_begun
        || stored.is_some_and(|stored| recorded::vm_names(stored).eq(recorded::vm_names(&plan.status)))
    {
        let keep: Vec<_> = recorded::vm_names(&plan.status).cloned().collect();
        ending::delete_vms_but(&keep, observed, plan);
    }
    plan.machines = recorded::desired(session, &plan.status);
    for (placement, desired) in placements.into_iter().zip(&plan.machines) {
        if let Placement::Claim(vm) = placement {
            plan.actions.push(Action::Claim(vm, desired.holder.clone()));
        }
    }
    if plan.machines.is_empty() {
        let incomplete =
            || (Phase::Failed, problems::invalid("The status is incomplete", &"reset the session"));
        let (phase, finding) = plan.hold.clone().unwrap_or_else(incomplete);
        transition::without_machine(&mut plan.status, session, phase, finding, now);
    }
    Ok(())
}

/// What becomes of the VM that the status names for each machine. A name that is given up is taken out of the status.
fn placements(
    observed: &Observed<'_>,
    holder: &Holder,
    status: &mut LabSessionStatus,
) -> Result<Vec<Placement>, Question> {
    let namespace = observed.session.metadata.namespace.as_deref().unwrap_or_default();
    let placement = |entry: recorded::Recorded<'_>| match entry.vm_name.map(|name| Key::new(namespace, name))
    {
        None => Ok(Placement::Choose),
        Some(key) if observed.vms.iter().any(|vm| vm.meta.key == key) => Ok(Placement::Keep),
        Some(key) => match observed.answers.named_vms.get(&key) {
            Some(named) => Ok(placement::of_named_vm(holder, status, entry, named.as_ref())),
            None => Err(Question::NamedVm(key)),
        },
    };
    let placements = recorded::machines(status).map(placement).collect::<Result<Vec<_>, _>>()?;
    if placements.contains(&Placement::Choose) {
        entries::edit_each(status, |index, entry| {
            entry.vm_name.take_if(|_| placements[index] == Placement::Choose);
        });
    }
    Ok(placements)
}

/// Notes which guests are to be restarted. A request that finds nothing to restart counts as met.
fn restart(observed: &Observed<'_>, plan: &mut Plan, is_running: bool) {
    let spec = &observed.session.spec;
    plan.is_restarting = is_running && observed.session.is_restart_pending();
    if !plan.is_restarting {
        plan.status.observed_restarts = spec.restarts;
    }
    for (index, entry) in plan.status.machines.iter_mut().enumerate() {
        let asked = spec.machine_restarts.get(entry.name.as_str()).copied();
        if is_running && entry.observed_restarts.unwrap_or(0) < asked.unwrap_or(0) {
            plan.restarting.push(index);
        } else {
            entry.observed_restarts = asked;
        }
    }
}
