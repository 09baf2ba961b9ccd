//! Works out a session's status from its plan and from what became of its machines.

mod machines;
mod readiness;

use std::time::Duration;

use jiff::Timestamp;
use labyard_api::{ConditionType, Finding, LabSessionStatus, MachineStatus, Phase, Reason, stored_time};
use labyard_machine::boot::State;

pub use self::machines::boot_records;
use self::readiness::too_late;
use super::plan::{Observed, Plan};
use crate::machine::Outcome;
use crate::notify::outbox;

/// How often a guest that is about to expire is asked about its learner's activity.
const ACTIVITY_POLL: Duration = Duration::from_secs(5);

/// The status to store, and the times at which to look again.
pub fn compute(
    observed: &Observed<'_>,
    plan: Plan,
    Outcome { machines, network }: &Outcome,
) -> (LabSessionStatus, Vec<Option<Timestamp>>) {
    let Plan { mut status, hold, is_restarting, restarting, is_over, recheck_at, .. } = plan;
    let mut times: Vec<_> =
        machines.iter().map(|machine| machine.assessment.recheck_at).chain([recheck_at]).collect();
    if !machines.is_empty() {
        machines::describe(&mut status, observed, hold.as_ref(), machines);
        status.private_network.clone_from(network);
    }
    let (spec, now) = (&observed.session.spec, Some(stored_time(observed.moment.now)));
    let is_stopped =
        |index: &usize| machines.get(*index).is_some_and(|it| it.assessment.state == State::Stopped);
    if is_restarting && (0..machines.len()).all(|index| is_stopped(&index)) {
        (status.observed_restarts, status.started_at) = (spec.restarts, now.clone());
    }
    for index in restarting.into_iter().filter(is_stopped) {
        let entry = &mut status.machines[index];
        entry.observed_restarts = spec.machine_restarts.get(entry.name.as_str()).copied();
        status.started_at.clone_from(&now);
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

pub fn ready_reason(status: &LabSessionStatus) -> Option<Reason> {
    Reason::parse(&status.condition(ConditionType::Ready)?.reason)
}

/// Whether `new` only says how far an untroubled start has got. Writing that is background work.
pub fn is_only_progress(old: &LabSessionStatus, new: &LabSessionStatus) -> bool {
    let is_untroubled = |status: &LabSessionStatus| {
        matches!(status.phase, Some(Phase::Starting | Phase::Provisioning))
            && ready_reason(status).is_some_and(|reason| !reason.is_problem())
    };
    let turns = |entry: &MachineStatus| {
        let has_problem = entry.reason.as_deref().and_then(Reason::parse).is_some_and(Reason::is_problem);
        (
            entry.vm_name.clone(),
            entry.ready_guest.clone(),
            entry.ready_since.is_some(),
            entry.observed_restarts,
            has_problem,
        )
    };
    let rest = |status: &LabSessionStatus| {
        (
            status.observed_generation,
            status.observed_resets,
            status.observed_restarts,
            status.vm_name.clone(),
            status.expires_at.clone(),
            status.private_network.clone(),
            status.machines.iter().map(turns).collect::<Vec<_>>(),
        )
    };
    old != new && is_untroubled(old) && is_untroubled(new) && rest(old) == rest(new)
}

#[cfg(test)]
mod tests;
