//! Whether a session is over, and what then becomes of its VM, its disk and itself.

use jiff::Timestamp;
use labyard_api::{Finding, Phase, Reason, stored_time};

use super::model::{Action, Observed, Plan, Question};
use crate::session::lifetime::{Expiry, Limit};
use crate::session::{retention, succession, transition};

/// Why the session is over, if it is.
pub fn cause(observed: &Observed<'_>, expiry: Option<Expiry>, now: Timestamp) -> Option<Finding> {
    let session = observed.session;
    if let Some(ready) = session.ready_condition().filter(|_| session.phase() == Phase::Ended) {
        return Some(Finding::no(Reason::parse(&ready.reason).unwrap_or(Reason::Ended), &ready.message));
    }
    if let Some(end) = observed.recorded_end() {
        let message = "The session had ended before it was restored. Its grades are kept.";
        return Some(Finding::no(Reason::parse(&end.reason).unwrap_or(Reason::Ended), message));
    }
    if session.is_ended() {
        return Some(Finding::no(
            Reason::Ended,
            "The session was ended. Its machine is gone and its grades are kept.",
        ));
    }
    let has_looked = session.status.as_ref().is_some_and(|status| status.has_earlier_passes);
    if session.is_review()
        && has_looked
        && session.status.as_ref().is_some_and(|status| status.vm_name.is_none())
    {
        let message =
            "There is nothing to review: the learner's disk is no longer kept, or another session has it.";
        return Some(Finding::no(Reason::Ended, message));
    }
    // A class ends its sessions itself.
    expiry
        .filter(|expiry| matches!(expiry.limit, Limit::Ttl | Limit::Idle) && expiry.at <= now)
        .map(Expiry::finding)
}

/// Records the end. Once that is stored, keeps the disk if it is to be kept, and removes the rest.
pub fn end(observed: &Observed<'_>, plan: &mut Plan, finding: Finding) -> Result<(), Question> {
    let (session, now) = (observed.session, observed.moment.now);
    transition::end(&mut plan.status, session, finding, now);
    plan.is_over = true;
    if session.phase() == Phase::Ended {
        let disk_expiry = keep_disk(observed, plan);
        remove(observed, plan, now);
        plan.recheck_at = plan.recheck_at.into_iter().chain(disk_expiry).min();
    } else {
        // Its score would otherwise tell a backend that the learner has lost their passes.
        if session.predecessor().is_some() && !plan.status.has_earlier_passes && observed.result.is_none() {
            succession::take_passes(
                &mut plan.status,
                observed.lab.ok().flatten(),
                observed.answers.relatives.as_ref().ok_or(Question::Relatives)?,
            );
        }
        let until = observed.disks.kept_until(session, observed.lab.ok().flatten(), &observed.vms, now);
        plan.status.disk_kept_until = until.map(stored_time);
    }
    Ok(())
}

/// Keeps an ended session's disk for as long as its status says, and returns when that is over.
fn keep_disk(observed: &Observed<'_>, plan: &mut Plan) -> Option<Timestamp> {
    let (kept, of_vms) = (&observed.disks.kept, observed.disks.of_vms(&observed.vms));
    let has_disk = !of_vms.is_empty() || !kept.is_empty();
    plan.status.disk_kept_until.take_if(|until| until.0 <= observed.moment.now || !has_disk);
    match plan.status.disk_kept_until {
        Some(_) => plan.actions.extend(of_vms.into_iter().map(Action::KeepDisk)),
        None => plan.actions.extend(kept.iter().cloned().map(Action::DeleteDisk)),
    }
    Some(plan.status.disk_kept_until.as_ref()?.0)
}

/// Deletes the session's VMs from `remove_at`, and the session itself when its retention is over.
pub fn remove(observed: &Observed<'_>, plan: &mut Plan, remove_at: Timestamp) {
    let now = observed.moment.now;
    if now < remove_at {
        plan.recheck_at = Some(remove_at);
        return;
    }
    delete_vms_but(&[], observed, plan);
    match retention::deletion_time(observed.session, observed.class, observed.config) {
        Some(due) if now < due => plan.recheck_at = Some(due),
        // A change to its result brings it back here.
        Some(_) if !observed.session.is_review() && retention::owes_score(&plan.status, observed.class) => {}
        Some(_) => match retention::owed_until(&plan.status, observed.config, now) {
            None => plan.actions.push(Action::DeleteSession),
            until => plan.recheck_at = until,
        },
        None => {}
    }
}

/// Left to the garbage collector, they would wait their turn.
pub fn delete_vms_but(keep: &[String], observed: &Observed<'_>, plan: &mut Plan) {
    let unwanted =
        observed.vms.iter().filter(|vm| !vm.meta.is_terminating && !keep.contains(&vm.meta.key.name));
    plan.actions.extend(unwanted.cloned().map(Action::DeleteVm));
}
