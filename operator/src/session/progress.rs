//! Whether a status that only tells of progress can wait. In a rush, the API server's writes set the pace.

use std::time::Duration;

use jiff::Timestamp;
use labyard_api::{LabSessionStatus, Phase};

use super::report::ready_reason;

/// More sessions than this are a rush.
const RUSH: usize = 8;
/// How long a report waits while other sessions queue for work that matters more.
const DELAY: Duration = Duration::from_millis(500);
/// In a rush of starts, one that is over this soon goes straight to Ready.
const QUICK_START: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct Load {
    /// Sessions that are being reconciled, or wait to be.
    pub queued: usize,
    /// Sessions on their way to Ready.
    pub starting: usize,
}

/// `None` if `new` is to be written now.
pub fn waits_until(
    old: &LabSessionStatus,
    new: &LabSessionStatus,
    load: Load,
    now: Timestamp,
) -> Option<Timestamp> {
    if !is_only_progress(old, new) {
        return None;
    }
    let is_slow_at = new.started_at.as_ref().and_then(|time| time.0.checked_add(QUICK_START).ok());
    is_slow_at
        .filter(|&time| load.starting > RUSH && now < time)
        .or((load.queued > RUSH).then(|| now + DELAY))
}

/// Whether `new` only says how far an untroubled start has got.
fn is_only_progress(old: &LabSessionStatus, new: &LabSessionStatus) -> bool {
    let is_untroubled = |status: &LabSessionStatus| {
        matches!(status.phase, Some(Phase::Starting | Phase::Provisioning))
            && ready_reason(status).is_some_and(|reason| !reason.is_problem())
    };
    old != new
        && is_untroubled(old)
        && is_untroubled(new)
        && old.vm_name == new.vm_name
        && old.observed_resets == new.observed_resets
        && old.expires_at == new.expires_at
}

#[cfg(test)]
mod tests {
    use labyard_api::{ConditionType, Finding, Reason, stored_time};

    use super::*;

    /// In milliseconds, for a start that began at 0 and has now got as far as `reason`.
    fn wait(reason: Reason, queued: usize, starting: usize, now: i64) -> Option<i64> {
        let status = |reason| {
            let mut status = LabSessionStatus {
                phase: Some(Phase::Starting),
                started_at: Some(stored_time(Timestamp::UNIX_EPOCH)),
                ..LabSessionStatus::default()
            };
            Finding::no(reason, "").set(
                &mut status.conditions,
                ConditionType::Ready,
                None,
                Timestamp::UNIX_EPOCH,
            );
            status
        };
        let now = Timestamp::from_millisecond(now).unwrap();
        waits_until(&status(Reason::Starting), &status(reason), Load { queued, starting }, now)
            .map(Timestamp::as_millisecond)
    }

    #[test]
    fn progress_gives_way_to_a_rush_and_a_problem_never_does() {
        assert_eq!(wait(Reason::Booting, 1, 1, 2000), None);
        assert_eq!(wait(Reason::Booting, 64, 1, 2000), Some(2500));
        assert_eq!(wait(Reason::Booting, 1, 64, 2000), Some(10_000));
        assert_eq!(wait(Reason::Booting, 1, 64, 10_000), None);
        assert_eq!(wait(Reason::Unschedulable, 64, 64, 2000), None);
    }
}
